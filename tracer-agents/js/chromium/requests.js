'use strict';
// Says who makes each request, and changes nothing of it. Chromium tells ajaxtrace of a request from
// within the call that makes it, so a message before and one after that call are all it takes.

const { intercept } = require('../rewritten/callbacks.js');

const scope = /** @type {any} */ (globalThis);
const { apply } = Reflect;
const { then } = Promise.prototype;
const BODIES = ['arrayBuffer', 'blob', 'bytes', 'formData', 'json', 'text'];

/** @typedef {import('../page/turns.js').Context} Context */

/**
 * Has the task in which a reply or some of its body comes count as that reply's.
 * @param {import('./recorder.js').PageRecorder} recorder
 * @returns {(promise: Promise<any>, reply: Context | undefined) => Promise<unknown>}
 */
function followBodies(recorder) {
  /** @type {WeakMap<object, Context>} By response, stream or reader. */
  const replies = new WeakMap();

  /** A reaction beside the page's own would count as handling a rejection. @param {Promise<any>} promise @param {Context | undefined} reply */
  function through(promise, reply) {
    if (reply === undefined || !recorder.isLive) return promise;
    return apply(then, promise, [(/** @type {unknown} */ value) => {
      recorder.replied(reply);
      if (value instanceof Response) replies.set(value, reply);
      return value;
    }, (/** @type {unknown} */ error) => {
      recorder.replied(reply);
      throw error;
    }]);
  }

  /** @param {Function} original @param {object} self @param {unknown[]} args */
  function passOn(original, self, args) {
    const [result, reply] = [apply(original, self, args), replies.get(self)];
    if (result && reply) replies.set(result, reply);
    return result;
  }
  const body = /** @type {PropertyDescriptor} */ (Object.getOwnPropertyDescriptor(Response.prototype, 'body'));
  intercept(body, 'get', passOn);
  Object.defineProperty(Response.prototype, 'body', body);
  intercept(Response.prototype, 'clone', passOn);
  intercept(ReadableStream.prototype, 'getReader', passOn);
  for (const [owner, name] of /** @type {[object, string][]} */ ([[ReadableStreamDefaultReader.prototype, 'read'], ...BODIES.map((it) => [Response.prototype, it])])) {
    intercept(owner, name, (read, self, args) => through(apply(read, self, args), replies.get(self)));
  }
  return through;
}

/**
 * @param {import('./recorder.js').PageRecorder} recorder
 * @param {(message: import('../shared/messages.js').Message) => void} report
 * @returns {(event: Event) => Context | undefined} That of an XMLHttpRequest's event.
 */
function followRequests(recorder, report) {
  /**
   * @template T
   * @param {{url: unknown, blocks: boolean}} request
   * @param {(reply?: Context) => T} make It gets no context if nothing is recorded.
   */
  function calling({ url, blocks }, make) {
    // With no request to take it, the trigger would go to the next call.
    if (!recorder.isLive || (typeof url === 'string' && /^(blob|data):/.test(url))) return make();
    const [cause, token] = [recorder.causeOfRequest(), recorder.stack.newToken()];
    recorder.records.flush();
    report({ type: 'calling', track: recorder.records.track, token, cause, blocks });
    try {
      return make({ ...recorder.here(), cause: token, reply: token });
    } finally {
      report({ type: 'returned' });
    }
  }

  const through = followBodies(recorder);
  intercept(scope, 'fetch', (fetch, self, args) => calling({ url: args[0], blocks: false }, (reply) => through(apply(fetch, self, args), reply)));
  intercept(scope.Navigator?.prototype, 'sendBeacon', (sendBeacon, self, args) =>
    calling({ url: args[0], blocks: false }, () => apply(sendBeacon, self, args)));

  /** @type {WeakMap<object, {url: unknown, blocks: boolean}>} */
  const opened = new WeakMap();
  /** @type {WeakMap<object, Context | undefined>} */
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
    return calling(request, (reply) => {
      sent.set(xhr, reply);
      return apply(send, xhr, args);
    });
  });
  return ({ target }) => {
    const reply = sent.get(/** @type {object} */ (target));
    if (reply) recorder.turns.act(reply);
    return reply;
  };
}

module.exports = { followRequests };
