'use strict';
// Says who made each request. Its token goes along as the URL's fragment, which the DevTools
// protocol reports, and neither the server nor the page's `responseURL` sees.

const { addressOf } = require('../batch/text.js');
const { intercept } = require('../rewritten/callbacks.js');

/** Attempts have the upper half of the tokens. */
const FIRST_TOKEN = 2 ** 31;
const scope = /** @type {any} */ (globalThis);

/**
 * @param {import('../rewritten/recorder.js').Recorder} recorder
 * @param {number} track
 * @param {WeakMap<object, import('../rewritten/callbacks.js').Reply>} replies
 * @returns {(target: unknown) => number | undefined} The token of an XMLHttpRequest.
 */
function followRequests(recorder, track, replies) {
  let lastId = 0;

  /** @param {unknown} method @param {unknown} url */
  function prepare(method, url) {
    const text = url instanceof URL ? url.href : url;
    if (!recorder.isLive || typeof text !== 'string' || typeof method !== 'string') return undefined;
    const address = addressOf(method.toUpperCase(), text, scope.document?.baseURI ?? scope.location.href);
    const id = ++lastId;
    const send = () => {
      const cause = recorder.current() || recorder.triggeringReply();
      if (cause === 0) recorder.announceTrigger();
      recorder.note({ type: 'sent', id, cause, ...address });
    };
    return address && { token: FIRST_TOKEN + id, url: `${text.split('#')[0]}#ajaxtrace-${track}-${id}`, send };
  }

  intercept(scope, 'fetch', (fetch, self, args) => {
    const [input, options] = args;
    const given = input instanceof Request ? input : undefined;
    // A body cannot be moved to another `Request` without changing how it is sent.
    const request = given?.body ? undefined : prepare(options?.method ?? given?.method ?? 'GET', given?.url ?? input);
    if (!request || given?.mode === 'navigate') return Reflect.apply(fetch, self, args);
    request.send();
    const promise = Reflect.apply(fetch, self, [given ? new Request(request.url, given) : request.url, ...args.slice(1)]);
    replies.set(promise, request);
    return promise;
  });
  intercept(scope.Navigator?.prototype, 'sendBeacon', (sendBeacon, self, args) => {
    const request = prepare('POST', args[0]);
    request?.send();
    return Reflect.apply(sendBeacon, self, request ? [request.url, ...args.slice(1)] : args);
  });

  /** @type {WeakMap<object, ReturnType<typeof prepare>>} */
  const opened = new WeakMap();
  /** @type {WeakMap<object, number>} */
  const sent = new WeakMap();
  intercept(scope.XMLHttpRequest?.prototype, 'open', (open, xhr, args) => {
    const request = prepare(args[0], args[1]);
    Reflect.apply(open, xhr, request ? [args[0], request.url, ...args.slice(2)] : args);
    opened.set(xhr, request);
    sent.delete(xhr);
  });
  intercept(scope.XMLHttpRequest?.prototype, 'send', (send, xhr, args) => {
    const request = opened.get(xhr);
    opened.delete(xhr);
    request?.send();
    if (request) sent.set(xhr, request.token);
    return Reflect.apply(send, xhr, args);
  });
  return (target) => sent.get(/** @type {object} */ (target));
}

module.exports = { followRequests };
