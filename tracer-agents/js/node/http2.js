'use strict';
// Requests by `node:http2`.

/** @typedef {import('node:http2').ClientHttp2Stream} Stream */

/**
 * The class is not exported. A session's first act is to put itself on its socket, and this one is
 * stopped there, before it has anything that would have to be closed.
 */
function sessionPrototype() {
  /** @type {any} */
  const socket = new Proxy({ _handle: { isStreamBase: true } }, { set: (_socket, _key, session) => { throw session; } });
  try {
    return require('node:http2').connect('http://localhost', { createConnection: () => socket });
  } catch (session) {
    return Object.getPrototypeOf(session);
  }
}

/** @param {object} session */
function originOf(session) {
  /** @param {string} name */
  const hidden = (name) => Reflect.get(session, Object.getOwnPropertySymbols(session).find((it) => it.description === name) ?? '');
  const origin = `${hidden('protocol')}//${hidden('authority')}`;
  return URL.canParse(origin) ? new URL(origin).origin : '';
}

/**
 * @param {any} headers An object, or names and values in turn.
 * @param {string} name
 */
function headerIn(headers, name) {
  if (!Array.isArray(headers)) return Object.entries(headers ?? {}).find(([key]) => key.toLowerCase() === name)?.[1];
  return headers.find((_, at) => at % 2 === 1 && String(headers[at - 1]).toLowerCase() === name);
}

/** @param {import('./requests.js').Requests} requests */
function followHttp2(requests) {
  const { guarded } = requests;
  /** @type {WeakMap<object, import('./requests.js').Attempt>} */
  const attempts = new WeakMap();
  let isFollowingStreams = false;

  // `fetch.js` reports the requests of undici, which says so just before it opens a stream.
  let isUndicis = false;
  requests.subscribe('undici:client:sendHeaders', ({ socket }) => (isUndicis = socket?.alpnProtocol === 'h2'));

  const observe = guarded(
    /** @param {Stream} stream @param {unknown} event @param {any} headers */
    (stream, event, headers) => {
      const attempt = attempts.get(stream);
      if (event === 'ready') attempt?.connected(stream.session?.socket, headerIn(stream.sentHeaders, 'traceparent'), false);
      if (event === 'response') attempt?.answered(headers[':status'] ?? 0);
      if (event === 'end' || event === 'close' || event === 'error') attempt?.completed(event === 'error' || Boolean(stream.rstCode));
    },
  );

  const follow = guarded(
    /** @param {Stream} stream @param {import('./requests.js').Attempt} attempt */
    (stream, attempt) => {
      attempts.set(stream, attempt);
      if (!stream.pending) observe(stream, 'ready', undefined);
      if (isFollowingStreams) return;
      isFollowingStreams = true;
      requests.wrap(Object.getPrototypeOf(stream), 'emit', (original) =>
        /** @this {Stream} @param {unknown[]} args */
        function emit(...args) {
          observe(this, args[0], args[1]);
          return requests.emitFor(attempts.get(this), original, this, args);
        });
    },
  );

  requests.wrap(sessionPrototype(), 'request', (original) =>
    /** @this {object} @param {any[]} args */
    function request(...args) {
      const [headers] = args;
      const isOthers = isUndicis || (headers !== undefined && Object(headers) !== headers);
      isUndicis = false;
      if (isOthers) return original.apply(this, args);
      const attempt = requests.begin(headerIn(headers, ':method') ?? 'GET', originOf(this), headerIn(headers, ':path') ?? '/', 'context');
      const traceparent = headerIn(headers, 'traceparent') ? undefined : requests.traceparentFor(attempt);
      if (traceparent) {
        args[0] = Array.isArray(headers) ? Object.assign([], headers, [...headers, 'traceparent', traceparent]) : { ...headers, traceparent };
      }
      let stream;
      try {
        return (stream = original.apply(this, args));
      } finally {
        if (stream) follow(stream, attempt);
        else attempt.completed(true);
      }
    });
}

module.exports = { followHttp2 };
