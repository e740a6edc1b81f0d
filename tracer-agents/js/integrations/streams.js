'use strict';
// A stream that a request's call has made is that call's, and so are the listeners and methods that
// the application has given it. A socket outlives its request, and a message has hooks of its own.

const { EventEmitter } = require('node:events');
const { IncomingMessage, OutgoingMessage } = require('node:http');
const { Socket } = require('node:net');
const { Readable, Stream } = require('node:stream');
const { wrap } = require('./wrap.js');

const { apply } = Reflect;
const { listeners } = EventEmitter.prototype;
const METHODS = ['_read', '_write', '_writev', '_transform', '_flush', '_final'];

/** @param {import('./requests.js').Requests} requests */
function followStreams(requests) {
  const { scopes } = requests;
  const { calls } = scopes;
  const hooks = requests.integration("the requests of its streams' listeners", 'node:stream');
  /** @type {WeakMap<object, {mark: unknown, isPiped: boolean}>} */
  const owners = new WeakMap();

  // A library's listener may start the next job of a queue.
  const isHeard = hooks.guarded((/** @type {object} */ stream, /** @type {unknown} */ event) =>
    !calls.innermost() && apply(listeners, stream, [event]).some(calls.isTraced));
  const made = hooks.guarded((/** @type {unknown} */ it) => {
    if (!(it instanceof Stream) || it instanceof Socket || it instanceof IncomingMessage || it instanceof OutgoingMessage || owners.has(it)) return;
    const mark = calls.mark();
    owners.set(it, { mark, isPiped: false });
    wrap(it, 'emit', (original) =>
      /** @this {object} @param {unknown[]} args */
      function emit(...args) {
        return isHeard(this, args[0]) ? scopes.owning(mark, () => apply(original, this, args)) : apply(original, this, args);
      });
  });
  const piped = hooks.guarded((/** @type {any} */ stream) => {
    const owner = owners.get(stream);
    if (!owner || owner.isPiped || !Object.isExtensible(stream)) return;
    owner.isPiped = true;
    for (const name of METHODS.filter((it) => typeof stream[it] === 'function' && calls.isTraced(stream[it]))) {
      wrap(stream, name, (original) =>
        /** @this {unknown} @param {unknown[]} args */
        function (...args) {
          return scopes.owning(owner.mark, () => apply(original, this, args));
        });
    }
  });

  hooks.guarded(() => {
    // Every emitter's constructor calls this, as `node:domain` needs it to.
    hooks.wrap(EventEmitter, 'init', (original) =>
      /** @this {unknown} @param {unknown[]} args */
      function init(...args) {
        if (calls.innermost() && scopes.open.size > 0) made(this);
        return apply(original, this, args);
      });
    hooks.wrap(Readable.prototype, 'pipe', (original) =>
      /** @this {unknown} @param {unknown[]} args */
      function pipe(...args) {
        [this, args[0]].forEach((stream) => piped(stream));
        return apply(original, this, args);
      });
  })();
}

module.exports = { followStreams };
