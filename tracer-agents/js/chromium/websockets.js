'use strict';

const { intercept } = require('../rewritten/callbacks.js');
const { reportReceived, reportSent } = require('../shared/websocket.js');

const { apply } = Reflect;

/**
 * @param {import('../rewritten/recorder.js').Recorder} recorder
 * @returns {(trigger: {name: string, key: any, target?: unknown}) => number | undefined} The token of the message that is being handled.
 */
function followWebSockets(recorder) {
  const { WebSocket } = globalThis;
  const { prototype } = WebSocket;
  // A subclass's getters would be the page's code.
  const [url, state] = ['url', 'readyState'].map((name) => /** @type {Function} */ (Object.getOwnPropertyDescriptor(prototype, name)?.get));
  /** @type {WeakMap<object, number>} By event. */
  const received = new WeakMap();

  intercept(prototype, 'send', (send, socket, args) => {
    const result = apply(send, socket, args);
    if (!recorder.isLive) return result;
    const cause = recorder.current() || recorder.triggeringReply();
    if (cause === 0) recorder.announceTrigger();
    reportSent(recorder.notes, { token: recorder.stack.newToken(), cause, url: apply(url, socket, []), isOpen: apply(state, socket, []) === WebSocket.OPEN });
    return result;
  });
  return ({ name, key: event, target }) => {
    if (name !== 'message' || !(target instanceof WebSocket) || !event.isTrusted) return undefined;
    if (!received.has(event)) received.set(event, reportReceived(recorder.records.notes, recorder.stack.newToken(), apply(url, target, [])));
    return received.get(event);
  };
}

module.exports = { followWebSockets };
