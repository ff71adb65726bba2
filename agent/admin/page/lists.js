import {$, actions, button, failure, h, show} from './dom.js';
import {asker} from './api.js';
import {counted, number} from './text.js';

// The overview only counts what does not fit. The names come with the whole status, when somebody asks for them.
const ask = asker('status');
let lists = [], open = null, named = {}, askedFor;

const nameOf = ({file, share}) => share ? `${file} (${share})` : file;

actions.pointList = name => {
  [open, askedFor] = [open === name ? null : name];
  refreshLists({point_lists: lists});
};

export async function refreshLists(s) {
  lists = s.point_lists ?? [];
  $('lists').hidden = lists.length === 0;
  draw();
  const counts = JSON.stringify(lists);
  if (open === null || ask.busy || counts === askedFor && !named.error) return;
  askedFor = counts;
  named = await ask() ?? named;
  draw();
}

const draw = () => show('lists', h('div.head', h('h2', 'Point lists')), h('ul.list', lists.map(listView)));

function listView(list) {
  const {rows, unmatched_rows: unmatched, unlisted_points: unlisted} = list, name = nameOf(list);
  const found = open === name && named.answer?.point_lists.find(other => nameOf(other) === name);
  return h(`li.${unmatched ? 'warning' : 'ok'}`,
    h('div.head',
      h('div.grows', h('b.dotted', name),
        h('p', unmatched ? `${number(unmatched)} of ${counted(rows, 'row')} matched nothing yet.` : 'Every row has matched a point.',
          unlisted > 0 && ` ${counted(unlisted, 'point')} came without a row.`)),
      unmatched + unlisted > 0 && button('pointList', name, open === name ? 'Hide' : 'Show', {'aria-expanded': String(open === name)})),
    open === name && failure(named.error),
    found && [places('Rows that matched nothing', found.unmatched, unmatched), places('Points without a row', found.unlisted, unlisted)]);
}

const places = (title, some, count) => some?.length > 0 && h('div.letter',
  h('p.faint', title, count > some.length && `: the first ${some.length}`),
  h('ul.scrolls', {tabindex: 0}, some.map(({line, device, point, lacks}) =>
    h('li', line && h('span.faint', `Line ${line} `), [device, point].filter(Boolean).join(' '), lacks && h('span.faint', ` lacks ${lacks}`)))));
