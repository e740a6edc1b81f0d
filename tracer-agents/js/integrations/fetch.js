'use strict';
// Requests by `fetch`, which is undici.
//
// Nothing here loads it. That would compile WebAssembly, which kills a Node that has no room for
// it, and would give npm's undici a dispatcher of Node's.

const { wrap } = require('./wrap.js');

/** @typedef {import('./requests.js').Attempt} Attempt */
/** @typedef {{ attempt: Attempt, isUsed: boolean }} Dispatch */

/** The first copy of undici that loads puts a dispatcher here. */
const GLOBAL_DISPATCHERS = [2, 1].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));
/** What a request is told of a 101, before undici 8 and since. No channel tells of it. */
const ON_UPGRADE = ['onUpgrade', 'onRequestUpgrade'];

/** The prototype that the global dispatcher, and every other of its copy, gets its `dispatch` from. */
function dispatcherBase() {
  for (const symbol of GLOBAL_DISPATCHERS) {
    for (let object = Reflect.get(globalThis, symbol); object; object = Object.getPrototypeOf(object)) {
      if (Object.hasOwn(object, 'dispatch') && Object.hasOwn(object, 'closed')) return object;
    }
  }
  return undefined;
}

/** @param {unknown} origin A string or a URL, which could hold a password. */
function originOf(origin) {
  return origin instanceof URL ? origin.origin : String(origin ?? '').replace(/\/\/.*@/, '//');
}

/**
 * @param {string | unknown[]} headers Lines, or names and values in turn.
 * @param {string} name
 */
function headerIn(headers, name) {
  if (typeof headers === 'string') {
    return headers.split('\r\n').find((line) => line.toLowerCase().startsWith(`${name}:`))?.slice(name.length + 1).trim();
  }
  const at = headers.findIndex((item, at) => at % 2 === 0 && `${item}`.toLowerCase() === name);
  return at < 0 ? undefined : headers[at + 1];
}

/** @param {any} request */
function check(request) {
  const { method, path, headers, addHeader } = request;
  const fits = typeof method === 'string' && typeof path === 'string' && typeof addHeader === 'function' &&
    (typeof headers === 'string' || Array.isArray(headers));
  if (!fits) throw new Error('its requests have another shape');
}

/** @param {import('./requests.js').Requests} requests */
function followFetch(requests) {
  const { host } = requests;
  const hooks = requests.integration('its requests by fetch', `undici (Node's own is ${process.versions.undici})`);
  /** @type {WeakMap<object, Dispatch>} By handler. */
  const dispatches = new WeakMap();
  /** @type {WeakMap<object, Attempt>} By undici's request. */
  const attempts = new WeakMap();
  /** @type {WeakSet<object>} */
  const bases = new WeakSet();
  /** @type {Dispatch | undefined} */
  let current;
  /** If undici has not loaded, nothing can be queued behind the first request. */
  let isUntouched = GLOBAL_DISPATCHERS.every((symbol) => !(symbol in globalThis));

  // A pool with a connection limit makes its request late, on behalf of whoever freed a
  // connection. So an attempt begins when its handler first reaches any dispatcher.
  const enter = hooks.guarded(
    /** @param {any} options @param {any} handler */
    (options, handler) => {
      if (!options || Object(handler) !== handler) return;
      const { method, origin, path } = options;
      // One dispatcher may pass a request to the next in a handler of its own.
      current = dispatches.get(handler) ?? (current?.isUsed === false ? current : undefined);
      current ??= { attempt: requests.begin(method, originOf(origin), path, 'context'), isUsed: false };
      dispatches.set(handler, current);
    },
  );

  function followDispatchers() {
    const base = dispatcherBase();
    if (!base || bases.has(base)) return;
    bases.add(base);
    hooks.wrap(base, 'dispatch', (original) =>
      /** @this {unknown} @param {unknown[]} args */
      function dispatch(...args) {
        const outer = current;
        enter(args[0], args[1]);
        try {
          return original.apply(this, args);
        } finally {
          current = outer;
        }
      });
  }

  const upgraded = hooks.guarded(
    /** @param {Attempt} attempt @param {number} status */
    (attempt, status) => {
      host.replyingThisTurn?.(attempt.token);
      attempt.answered(status);
      attempt.completed(false);
    },
  );

  /** @param {any} request @param {Attempt} attempt */
  function followUpgrade(request, attempt) {
    const name = ON_UPGRADE.find((it) => it in request) ?? ON_UPGRADE[0];
    wrap(request, name, (original) =>
      /** @this {unknown} @param {any[]} args */
      function onUpgrade(...args) {
        upgraded(attempt, args[0] ?? 0);
        return original.apply(this, args);
      });
  }

  /** @param {{ request: any }} message */
  function onCreate({ request }) {
    check(request);
    const { method, origin, path } = request;
    // With no dispatch it is the first, or another copy of undici's. With a used one it is a retry.
    const attempt = current?.isUsed === false
      ? current.attempt
      : requests.begin(method, originOf(origin), path, current?.attempt ?? (isUntouched ? 'context' : 'unknown'));
    isUntouched = false;
    if (current) current.isUsed = true;
    else followDispatchers();
    attempts.set(request, attempt);
    if (request.upgrade || method === 'CONNECT') followUpgrade(request, attempt);
    const header = requests.headerFor(attempt);
    if (header && !headerIn(request.headers, 'traceparent')) request.addHeader(...header);
  }

  /**
   * undici publishes these just before it tells the request's handler, which settles promises.
   * @param {string} name
   * @param {(attempt: Attempt, message: any) => void} report
   */
  function onReply(name, report) {
    hooks.subscribe(`undici:request:${name}`, (message) => {
      const attempt = attempts.get(message.request);
      host.replyingThisTurn?.(attempt?.token ?? 0);
      if (attempt) report(attempt, message);
    });
  }

  hooks.guarded(() => {
    followDispatchers();
    // OpenTelemetry adds its `traceparent` here, whether or not there is one.
    hooks.subscribeLast('undici:request:create', onCreate);
    hooks.subscribe('undici:client:sendHeaders', ({ request, socket }) => {
      const attempt = attempts.get(request);
      const traceparent = attempt && headerIn(request.headers, 'traceparent');
      attempt?.connected(socket, traceparent, true, traceparent && headerIn(request.headers, 'tracestate'));
    });
    onReply('headers', (attempt, { response: { statusCode } }) => {
      if (statusCode >= 200 || statusCode === 101) attempt.answered(statusCode);
    });
    onReply('trailers', (attempt) => attempt.completed(false));
    onReply('error', (attempt) => attempt.completed(true));
  })();
}

module.exports = { followFetch };
