'use strict';

const { intercept } = require('../rewritten/callbacks.js');
const { reportReceived, reportSent } = require('../shared/websocket.js');

const { apply } = Reflect;

/**
 * @param {import('./recorder.js').PageRecorder} recorder
 * @returns {(event: Event) => import('../page/turns.js').Context | undefined} That of a message's event.
 */
function followWebSockets(recorder) {
  const { WebSocket } = globalThis;
  const { prototype } = WebSocket;
  // A subclass's getters would be the page's code.
  const [url, state] = ['url', 'readyState'].map((name) => /** @type {Function} */ (Object.getOwnPropertyDescriptor(prototype, name)?.get));
  /** @type {WeakMap<object, import('../page/turns.js').Context>} By event. */
  const received = new WeakMap();

  intercept(prototype, 'send', (send, socket, args) => {
    const result = apply(send, socket, args);
    if (!recorder.isLive) return result;
    const cause = recorder.causeOfRequest();
    reportSent(recorder.notes, { token: recorder.stack.newToken(), cause, url: apply(url, socket, []), isOpen: apply(state, socket, []) === WebSocket.OPEN });
    return result;
  });
  return (event) => {
    const { type, target } = event;
    if (type !== 'message' || !(target instanceof WebSocket) || !event.isTrusted) return undefined;
    if (!received.has(event)) {
      const context = recorder.turns.fresh();
      received.set(event, { ...context, cause: reportReceived(recorder.records.notes, context.flow.token, apply(url, target, [])) });
    }
    return received.get(event);
  };
}

module.exports = { followWebSockets };
