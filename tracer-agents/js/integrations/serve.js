'use strict';
// The requests that `Bun.serve` and `Deno.serve` take. Each lasts until its handler has given a reply.

const { OWN_HEADER } = require('../shared/protocol.js');
const { intercept } = require('../rewritten/callbacks.js');
const { NONE } = require('./replies.js');

const { apply } = Reflect;
const { then } = Promise.prototype;

/**
 * Options with some replaced. They may be a framework's object, whose getters need it as `this`.
 * @param {any} options @param {Record<string, (value: any) => unknown>} changes
 */
function changed(options, changes) {
  if (Object(options) !== options) return options;
  const get = (/** @type {unknown} */ _, /** @type {any} */ key) => (Object.hasOwn(changes, key) ? changes[key](options[key]) : options[key]);
  return new Proxy(Object.setPrototypeOf({ ...options }, options), { get });
}

/** @param {import('./requests.js').Requests} requests */
function followServe(requests) {
  const hooks = requests.integration('the requests that its servers take', 'serve');
  const finish = hooks.guarded((/** @type {number} */ token, /** @type {unknown} */ reply) => {
    requests.finish(token, reply instanceof Response ? reply.status : NONE);
  });
  const take = hooks.guarded((/** @type {unknown} */ request) => {
    if (!(request instanceof Request)) return 0;
    const { method, url } = request;
    const headers = Object.fromEntries(['traceparent', 'tracestate', OWN_HEADER].map((name) => [name, request.headers.get(name) ?? undefined]));
    const socket = { encrypted: url.startsWith('https:') };
    return requests.takeRequest({ socket, method, url: url.replace(/^\w+:\/\/[^/]*/, ''), headers }, { knowsSockets: false });
  });

  /** @param {Function} handler @param {unknown} self @param {unknown[]} args */
  function handle(handler, self, args) {
    const token = take(args[0]);
    if (!token) return apply(handler, self, args);
    let reply;
    try {
      reply = requests.scopes.serving(token, () => apply(handler, self, args));
    } finally {
      if (!(reply instanceof Promise)) finish(token, reply);
    }
    // The runtime handles this promise too, so no rejection is hidden.
    if (reply instanceof Promise) apply(then, reply, [(/** @type {unknown} */ it) => finish(token, it), () => finish(token, undefined)]);
    return reply;
  }

  /** @param {unknown} handler */
  const followed = (handler) => (typeof handler === 'function' ? new Proxy(handler, { apply: handle }) : handler);
  /** @param {any} table Of routes, or of one route's methods. @returns {unknown} */
  const followedAll = (table) => (table && Object.getPrototypeOf(table) === Object.prototype
    ? Object.fromEntries(Object.entries(table).map(([key, value]) => [key, followedAll(value)]))
    : followed(table));

  /** @param {Function} serve @param {unknown} self @param {unknown[]} args */
  const configure = (serve, self, args) => apply(serve, self, args.map((it) => (typeof it === 'function'
    ? followed(it)
    : changed(it, { handler: followed, fetch: followed, routes: followedAll }))));
  /** @type {WeakSet<object>} */
  const prototypes = new WeakSet();
  const followReloads = hooks.guarded((/** @type {object} */ prototype) => {
    if (!prototypes.has(prototype)) intercept(prototype, 'reload', configure);
    prototypes.add(prototype);
  });

  hooks.guarded(() => {
    const { Bun, Deno } = /** @type {any} */ (globalThis);
    const holder = { serve: (Bun ?? Deno).serve };
    intercept(holder, 'serve', (serve, self, args) => {
      const server = configure(serve, self, args);
      followReloads(Object.getPrototypeOf(server));
      return server;
    });
    // Deno's has a getter and no setter.
    if (Bun) Bun.serve = holder.serve;
    else Object.defineProperty(Deno, 'serve', { get: () => holder.serve });
  })();
}

module.exports = { followServe };
