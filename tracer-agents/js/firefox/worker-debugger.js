'use strict';
// A worker takes one debugger script in its life, and this is it. It lets in any later ajaxtrace,
// and Firefox's own developer tools too.

/** @type {Map<string, (command: string) => void>} By session. */
const agents = new Map();

addEventListener('message', (event) => {
  const { ajaxtrace: session, command, bundle, settings, identity } = JSON.parse(event.data);
  if (session === undefined) return;
  event.stopImmediatePropagation();
  /** @param {object} message */
  const post = (message) => postMessage(JSON.stringify({ ajaxtrace: session, ...message }));
  try {
    if (command === 'start') agents.set(session, (0, eval)(bundle)('firefox/worker.js')(settings, identity, post));
    else agents.get(session)?.(command);
  } catch (error) {
    post({ report: { type: 'skipped', code: 'agent_failed', name: 'a worker', reason: String(error) } });
  }
  if (command === 'stop') agents.delete(session);
  post({ hasStopped: command === 'stop' });
});

loadSubScript('resource://devtools/server/startup/shared-worker-initializer.js');
