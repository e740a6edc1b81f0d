'use strict';
// Requests by `node:http2`, once the program has loaded it.

const { Socket } = require('node:net');

/** @typedef {import('node:http2').ClientHttp2Stream} Stream */

/**
 * The class is not exported. A session begins by putting itself on its socket, and this one is
 * stopped there, before it has anything that would have to be closed.
 */
function sessionPrototype() {
  /** @type {any} */
  const socket = new Proxy({ _handle: { isStreamBase: true }, on() {} }, { set: (_socket, _key, session) => { throw session; } });
  try {
    require('node:http2').connect('http://localhost', { createConnection: () => socket });
  } catch (session) {
    if (!(session instanceof Error)) return Object.getPrototypeOf(session);
  }
  throw new Error('its sessions are made in another way');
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
  const hooks = requests.integration('its requests by node:http2', 'node:http2');
  /** @type {WeakMap<object, import('./requests.js').Attempt>} */
  const attempts = new WeakMap();
  let isFollowingStreams = false;

  // `fetch.js` reports the requests of undici, which says so just before it opens a stream.
  let isUndicis = false;

  const observe = hooks.guarded(
    /** @param {Stream} stream @param {unknown} event @param {any} headers */
    (stream, event, headers) => {
      const attempt = attempts.get(stream);
      if (event === 'ready') {
        const [traceparent, tracestate] = ['traceparent', 'tracestate'].map((name) => headerIn(stream.sentHeaders, name));
        attempt?.connected(stream.session?.socket, traceparent, false, tracestate);
        if (attempt && stream.id) requests.host.notes.stream({ token: attempt.token, number: stream.id });
      }
      if (event === 'response') attempt?.answered(headers[':status'] ?? 0);
      if (event === 'end' || event === 'close' || event === 'error') attempt?.completed(event === 'error' || Boolean(stream.rstCode));
    },
  );

  const follow = hooks.guarded(
    /** @param {Stream} stream @param {import('./requests.js').Attempt} attempt */
    (stream, attempt) => {
      attempts.set(stream, attempt);
      if (!stream.pending) observe(stream, 'ready', undefined);
      if (isFollowingStreams) return;
      isFollowingStreams = true;
      hooks.wrap(Object.getPrototypeOf(stream), 'emit', (original) =>
        /** @this {Stream} @param {unknown[]} args */
        function emit(...args) {
          observe(this, args[0], args[1]);
          return requests.emitFor(attempts.get(this), original, this, args);
        });
    },
  );

  const begin = hooks.guarded(
    /** @param {object} session @param {any[]} args */
    (session, args) => {
      const [headers] = args;
      const isOthers = isUndicis || (headers !== undefined && Object(headers) !== headers);
      isUndicis = false;
      if (isOthers) return undefined;
      const attempt = requests.begin(headerIn(headers, ':method') ?? 'GET', originOf(session), headerIn(headers, ':path') ?? '/', 'context');
      const header = headerIn(headers, 'traceparent') ? undefined : requests.headerFor(attempt);
      if (header) {
        args[0] = Array.isArray(headers) ? Object.assign([], headers, [...headers, ...header]) : { ...headers, [header[0]]: header[1] };
      }
      return attempt;
    },
  );

  /** @param {Function} original */
  const sessionRequest = (original) =>
    /** @this {object} @param {any[]} args */
    function request(...args) {
      const attempt = begin(this, args);
      if (!attempt) return original.apply(this, args);
      let stream;
      try {
        return (stream = original.apply(this, args));
      } finally {
        if (stream) follow(stream, attempt);
        else attempt.completed(true);
      }
    };

  /** How much of Node's list of what it has loaded has been read. */
  let read = 0;
  const followIfLoaded = hooks.guarded(() => {
    /** @type {string[]} */
    const loaded = Reflect.get(process, 'moduleLoadList');
    if (read >= loaded.length) return;
    const isLoaded = loaded.includes('NativeModule http2', read);
    read = isLoaded ? Infinity : loaded.length;
    if (isLoaded) hooks.wrap(sessionPrototype(), 'request', sessionRequest);
  });

  hooks.guarded(() => {
    hooks.subscribe('undici:client:sendHeaders', ({ socket }) => (isUndicis = socket?.alpnProtocol === 'h2'));
    // Every session calls this as it is made, and so before its first request.
    hooks.wrap(Socket.prototype, 'setNoDelay', (original) =>
      /** @this {unknown} @param {unknown[]} args */
      function setNoDelay(...args) {
        followIfLoaded();
        return original.apply(this, args);
      });
    followIfLoaded();
  })();
}

module.exports = { followHttp2 };
