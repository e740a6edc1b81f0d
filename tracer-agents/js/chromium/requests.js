'use strict';
// Says who makes each request, and changes nothing of it. Chromium tells ajaxtrace of a request from
// within the call that makes it, so a message before and one after that call are all it takes.

const { intercept } = require('../rewritten/callbacks.js');

const scope = /** @type {any} */ (globalThis);
const { apply } = Reflect;

/**
 * @param {import('../rewritten/recorder.js').Recorder} recorder
 * @param {(message: import('../shared/messages.js').Message) => void} report
 * @param {WeakMap<object, import('../rewritten/callbacks.js').Reply>} replies
 * @returns {(target: unknown) => number | undefined} The token of an XMLHttpRequest.
 */
function followRequests(recorder, report, replies) {
  /**
   * @template T
   * @param {{url: unknown, blocks: boolean}} request
   * @param {(token: number) => T} make The token is 0 if nothing is recorded.
   */
  function calling({ url, blocks }, make) {
    if (!recorder.isLive) return make(0);
    const token = recorder.stack.newToken();
    const cause = recorder.current() || recorder.triggeringReply();
    // With no request to take it, the trigger would go to the next call.
    if (cause === 0 && !(typeof url === 'string' && /^(blob|data):/.test(url))) recorder.announceTrigger();
    recorder.records.flush();
    report({ type: 'calling', track: recorder.records.track, token, cause, blocks });
    try {
      return make(token);
    } finally {
      report({ type: 'returned' });
    }
  }

  intercept(scope, 'fetch', (fetch, self, args) => calling({ url: args[0], blocks: false }, (token) => {
    const promise = apply(fetch, self, args);
    if (token !== 0) replies.set(promise, { token });
    return promise;
  }));
  intercept(scope.Navigator?.prototype, 'sendBeacon', (sendBeacon, self, args) =>
    calling({ url: args[0], blocks: false }, () => apply(sendBeacon, self, args)));

  /** @type {WeakMap<object, {url: unknown, blocks: boolean}>} */
  const opened = new WeakMap();
  /** @type {WeakMap<object, number>} */
  const sent = new WeakMap();
  intercept(scope.XMLHttpRequest?.prototype, 'open', (open, xhr, args) => {
    // A listener that this sets off may send it.
    if (typeof xhr === 'object' && xhr !== null) opened.set(xhr, { url: args[1], blocks: args.length > 2 && !args[2] });
    sent.delete(xhr);
    return apply(open, xhr, args);
  });
  intercept(scope.XMLHttpRequest?.prototype, 'send', (send, xhr, args) => {
    const request = opened.get(xhr);
    if (!request) return apply(send, xhr, args);
    opened.delete(xhr);
    return calling(request, (token) => {
      sent.set(xhr, token);
      return apply(send, xhr, args);
    });
  });
  return (target) => sent.get(/** @type {object} */ (target));
}

module.exports = { followRequests };
