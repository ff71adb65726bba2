import {$, h, show} from './dom.js';
import {call} from './api.js';
import {counted, seriesName} from './text.js';

const fields = $('try').elements;
let offered;

export function offerInputs({inputs}) {
  const names = Object.keys(inputs).filter(name => inputs[name].state !== 'absent');
  if (offered === names.join()) return;
  offered = names.join();
  fields.input.replaceChildren(h('option', {value: ''}, 'Any input'), ...names.map(name => h('option', {value: name}, name)));
  fields.input.hidden = names.length < 2;
}

export const recordView = record => h('div.record',
  h('div.head', h('b.grows', seriesName(record)), h('span.faint', record.time)),
  h('dl.values', record.fields.map(field => h('div', h('dt', {title: field.name}, field.name), h('dd', field.value, ' ', h('span.faint', field.type))))));

export function tryLetter(letter) {
  fields.topic.value = letter.topic ?? '';
  fields.input.value = letter.input;
  fields.payload.value = letter.payload ?? letter.payload_base64;
  fields.binary.checked = letter.payload === undefined;
  $('try').scrollIntoView({block: 'center'});
  decode();
}

async function decode() {
  const said = (level, text) => h(`p.outcome.${level}`, text);
  try {
    const answer = await call('try', {
      input: fields.input.value, topic: fields.topic.value, [fields.binary.checked ? 'payload_base64' : 'payload']: fields.payload.value,
    });
    const route = `The route ${answer.route} (${answer.format})`;
    show('tried',
      !answer.route ? said('warning', 'No route takes this topic, so the message would be counted and ignored.')
        : answer.error ? said('critical', `${route} makes a dead letter: ${answer.error}`)
          : answer.count ? said('ok', `${route} gives ${counted(answer.count, 'record')}.`)
            : said('warning', `${route} ignores this message.`),
      answer.records.map(recordView),
      answer.count > answer.records.length && h('p.faint', `These are the first ${answer.records.length}.`));
  } catch (error) {
    show('tried', said('critical', error.message || 'The page is locked.'));
  }
}

$('try').addEventListener('submit', event => {
  event.preventDefault();
  decode();
});
