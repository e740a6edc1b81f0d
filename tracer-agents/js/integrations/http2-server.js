'use strict';
// The requests that a `node:http2` server takes. `server.js` hears the server's events.

const { NONE } = require('./replies.js');

/** @typedef {import('node:http2').ServerHttp2Stream} Stream */

/** @param {import('./requests.js').Requests} requests */
function followHttp2Servers(requests) {
  const { host } = requests;
  const hooks = requests.integration('the requests that its HTTP/2 servers take', 'node:http2');
  /** @type {WeakMap<object, {token: number, isOver: boolean}>} By stream, and by the request that stands for one. */
  const exchanges = new WeakMap();
  /** @type {WeakSet<object>} Their classes are not all exported. */
  const prototypes = new WeakSet();

  const finish = hooks.guarded((/** @type {Stream} */ stream) => {
    const exchange = exchanges.get(stream);
    if (!exchange || exchange.isOver) return;
    exchange.isOver = true;
    requests.finish(exchange.token, Number(stream.sentHeaders?.[':status'] ?? NONE));
  });

  /** @param {object} subject @param {Function} emit @param {unknown} emitter @param {unknown[]} args */
  function emitFor(subject, emit, emitter, args) {
    const exchange = hooks.isIn && exchanges.get(subject);
    return exchange && !exchange.isOver ? requests.scopes.serving(exchange.token, () => emit.apply(emitter, args)) : emit.apply(emitter, args);
  }

  /** @param {object} subject @param {boolean} isStream */
  function followEvents(subject, isStream) {
    const prototype = Object.getPrototypeOf(subject);
    if (prototypes.has(prototype)) return;
    prototypes.add(prototype);
    hooks.wrap(prototype, 'emit', (original) =>
      /** @this {Stream} @param {unknown[]} args */
      function emit(...args) {
        if (isStream && args[0] === 'close') finish(this);
        return emitFor(this, original, this, args);
      });
  }

  const take = hooks.guarded((/** @type {any[]} */ [event, subject, headers]) => {
    if (Object(subject) !== subject || exchanges.has(subject)) return;
    if (event === 'request') {
      const exchange = subject.httpVersionMajor === 2 && exchanges.get(subject.stream);
      if (!exchange) return;
      exchanges.set(subject, exchange);
      return followEvents(subject, false);
    }
    if (typeof subject.respondWithFD !== 'function' || subject.destroyed) return;
    const request = { socket: subject.session?.socket, method: headers[':method'], url: headers[':path'], headers };
    const token = requests.takeRequest(request, { knowsSockets: true, isMultiplexed: true });
    if (token === 0) return;
    host.notes.stream({ token, number: subject.id });
    exchanges.set(subject, { token, isOver: false });
    followEvents(subject, true);
  });

  return {
    emitFor,
    exchanges,
    /** Emits a server's `stream` or `request`. @param {Function} emit @param {object} server @param {any[]} args */
    emit(emit, server, args) {
      take(args);
      return emitFor(args[1], emit, server, args);
    },
  };
}

module.exports = { followHttp2Servers };
