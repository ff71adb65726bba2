import {$, actions, button, choices, h, show} from './dom.js';
import {call} from './api.js';
import {ago, number, seriesName} from './text.js';

const pageSize = 12;
const query = {search: '', state: '', offset: 0, open: ''};
let status, round = 0;

function change(part) {
  Object.assign(query, part);
  // The regular refresh reports a failure.
  refreshDevices(status).catch(() => {});
}

actions.state = state => change({state, offset: 0});
actions.turn = offset => change({offset: Number(offset)});
actions.device = name => change({open: query.open === name ? '' : name});
$('search').addEventListener('input', event => change({search: event.target.value.trim(), offset: 0}));

export async function refreshDevices(s) {
  status = s;
  // The devices of a fleet are heard by its gateways.
  $('devices-card').hidden = s.centre && s.devices.total === 0;
  const mine = ++round;
  const page = await call('devices/brief', {...query, limit: pageSize, values: true, offline_first: true});
  if (mine !== round) return;
  if (query.offset > 0 && page.devices.length === 0) return change({offset: 0});
  const {total, online, offline} = s.devices, end = query.offset + page.devices.length;
  show('states', choices('state', [['', `All ${number(total)}`], ['online', `Online ${number(online)}`], ['offline', `Offline ${number(offline)}`]], query.state));
  show('devices',
    page.matching === 0 ? h('p.empty', total ? 'No device matches.' : 'No device has been heard yet.') : h('div.tiles', page.devices.map(d => tile(d, s.now))),
    page.matching > pageSize && h('div.row.pager',
      h('span.faint', `${number(query.offset + 1)}–${number(end)} of ${number(page.matching)}`),
      button('turn', query.offset - pageSize, 'Previous', {disabled: query.offset === 0}),
      button('turn', end, 'Next', {disabled: end >= page.matching})));
}

function tile(d, now) {
  const open = d.name === query.open, latest = d.latest ?? [];
  const values = series => series.values.map(v => h('div', h('dt', {title: v.field}, v.field), h('dd', {title: ago(v.received, now)}, v.value)));
  return h(`div.tile.${d.online ? 'ok' : 'warning'}${open ? '.open' : ''}`,
    h('b.dotted', d.name),
    !d.online && h('p.said', capital(d.reason.replaceAll('_', ' '))),
    open ? latest.map(series => [h('p.faint', seriesName(series)), h('dl.values', values(series))]) : h('dl.values', latest.map(values)),
    open && d.partial && h('p.faint', 'It has more values than the agent keeps.'),
    h('div.row.foot',
      h('span.faint', `Heard ${ago(d.last_heard, now)}`),
      (open || d.more > 0) && button('device', d.name, open ? 'Show fewer' : `${number(d.more)} more`, {class: 'link', 'aria-expanded': String(open)})));
}

const capital = text => text[0].toUpperCase() + text.slice(1);
