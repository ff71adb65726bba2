import {$, actions} from './dom.js';

// The secret lives with the tab and this origin. A cookie would also go to every other port of the host.
const secretName = 'edgespool-secret';
const patience = 30000;

export class Locked extends Error {}

export async function call(path, request, secret = sessionStorage.getItem(secretName)) {
  const response = await fetch(`api/${path}`, {
    method: request ? 'POST' : 'GET',
    body: request && JSON.stringify(request),
    headers: secret ? {Authorization: `Bearer ${secret}`} : {},
    signal: AbortSignal.timeout(patience),
  });
  if (response.status === 401 || response.status === 403) throw new Locked();
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// unlock takes a link with a ticket, or the token.
async function unlock(given) {
  const ticket = /#ticket=(\w+)/.exec(given)?.[1];
  const secret = ticket ? (await call('unlock', {ticket})).key : given.trim();
  if (!(await call('session', undefined, secret)).may_replay) throw new Locked();
  sessionStorage.setItem(secretName, secret);
}

async function tryToUnlock(given) {
  try {
    await unlock(given);
    $('unlock').close();
    $('unlock').querySelector('form').reset();
    dispatchEvent(new Event('unlocked'));
  } catch (error) {
    askToUnlock(error instanceof Locked ? 'That is neither the token nor a link.' : error.message);
  }
}

export function askToUnlock(refusal = '') {
  $('refusal').textContent = refusal;
  if (!$('unlock').open) $('unlock').showModal();
}

export async function redeemAddress() {
  const given = location.hash;
  if (!given.startsWith('#ticket=')) return;
  history.replaceState(null, '', location.pathname);
  await tryToUnlock(given);
}

actions.unlock = () => askToUnlock();
actions.dismiss = () => $('unlock').close();
addEventListener('hashchange', redeemAddress);
$('unlock').addEventListener('submit', event => {
  event.preventDefault();
  tryToUnlock(event.target.elements.secret.value);
});
