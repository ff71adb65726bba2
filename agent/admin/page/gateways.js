import {$, actions, button, h, show} from './dom.js';
import {call} from './api.js';
import {counted, number, since, span} from './text.js';

const pageSize = 24;
// Each answer costs the database a connection, so this list is refreshed less often than the rest.
const refreshEvery = 10000;
let status, offset = 0, asked = -Infinity, round = 0;

actions.gateways = to => {
  [offset, asked] = [Number(to), -Infinity];
  refreshGateways(status);
};

export async function refreshGateways(s) {
  status = s;
  $('gateways').hidden = !s.centre;
  if (!s.centre || performance.now() - asked < refreshEvery) return;
  asked = performance.now();
  const mine = ++round;
  const page = await call('gateways', {offset, limit: pageSize}).catch(error => ({error}));
  if (mine !== round) return;
  show('gateways', h('section.card',
    h('div.head', h('h2', 'Gateways'), !page.error && h('span.faint', `${number(page.online)} of ${number(page.total)} online`)),
    page.error ? h('p.critical.said', `The database does not answer: ${page.error.message}`) : list(page)));
}

function list({total, gateways}) {
  const end = offset + gateways.length;
  return [
    total === 0 ? h('p.empty', 'No gateway has reported yet.') : h('div.tiles', gateways.map(tile)),
    total > pageSize && h('div.row.pager',
      h('span.faint', `${number(offset + 1)}–${number(end)} of ${number(total)}`),
      button('gateways', offset - pageSize, 'Previous', {disabled: offset === 0}),
      button('gateways', end, 'Next', {disabled: end >= total})),
  ];
}

const tile = g => h(`div.tile.${g.online ? 'ok' : 'warning'}`,
  h('div.head', h('b.dotted', g.gateway), h('span.faint.last', `${since(g.last_contact, status.now)} ago`)),
  !g.online && h('p.said', 'Offline'),
  h('dl.values',
    h('div', h('dt', 'tenant'), h('dd', g.tenant)),
    h('div', h('dt', 'backlog'), h('dd', counted(g.backlog, 'record'))),
    g.backlog > 0 && h('div', h('dt', 'oldest'), h('dd', span(g.backlog_seconds)))));
