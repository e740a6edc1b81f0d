'use strict';
// Requests by `fetch`, which is undici.

/** @typedef {import('./requests.js').Attempt} Attempt */
/** @typedef {{ attempt: Attempt, isUsed: boolean }} Dispatch */

/** The prototype that every built-in dispatcher gets its `dispatch` from. */
function dispatcherBase() {
  // Reading this loads undici.
  if (!globalThis.Response) return undefined;
  const symbols = [2, 1].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));
  let base;
  let object = symbols.map((symbol) => Reflect.get(globalThis, symbol)).find(Boolean);
  for (; object; object = Object.getPrototypeOf(object)) {
    if (Object.hasOwn(object, 'dispatch') && Object.hasOwn(object, 'closed')) base ??= object;
  }
  return base;
}

/** @param {unknown} origin A string or a URL, which could hold a password. */
function originOf(origin) {
  return origin instanceof URL ? origin.origin : String(origin ?? '').replace(/\/\/.*@/, '//');
}

/** @param {string | unknown[]} headers Lines, or names and values in turn. */
function traceparentIn(headers) {
  if (typeof headers === 'string') return headers.match(/^traceparent: *(\S+)/im)?.[1];
  const name = headers.findIndex((item, at) => at % 2 === 0 && /^traceparent$/i.test(`${item}`));
  return name < 0 ? undefined : headers[name + 1];
}

/** @param {import('./requests.js').Requests} requests */
function followFetch(requests) {
  const { promises, guarded } = requests;
  /** @type {WeakMap<object, Dispatch>} By handler. */
  const dispatches = new WeakMap();
  /** @type {WeakMap<object, Attempt>} By undici's request. */
  const attempts = new WeakMap();
  /** @type {Dispatch | undefined} */
  let current;

  // A pool with a connection limit makes its request late, on behalf of whoever freed a
  // connection. So an attempt begins when its handler first reaches any dispatcher.
  const enter = guarded(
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
  const base = dispatcherBase();
  if (base) {
    requests.wrap(base, 'dispatch', (original) =>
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

  requests.subscribe('undici:request:create', ({ request }) => {
    const { method, origin, path } = request;
    // With no dispatch it is another copy of undici's. With a used one it is a retry.
    const attempt = current?.isUsed === false
      ? current.attempt
      : requests.begin(method, originOf(origin), path, current?.attempt ?? 'unknown');
    if (current) current.isUsed = true;
    attempts.set(request, attempt);
    const traceparent = requests.traceparentFor(attempt);
    if (traceparent && !traceparentIn(request.headers)) request.addHeader('traceparent', traceparent);
  });
  requests.subscribe('undici:client:sendHeaders', ({ request, socket }) => {
    attempts.get(request)?.connected(socket, traceparentIn(request.headers), true);
  });

  /**
   * undici publishes these just before it tells the request's handler, which settles promises.
   * @param {string} name
   * @param {(attempt: Attempt, message: any) => void} report
   */
  function onReply(name, report) {
    requests.subscribe(`undici:request:${name}`, (message) => {
      const attempt = attempts.get(message.request);
      promises.replyingThisTurn(attempt?.id ?? 0);
      if (attempt) report(attempt, message);
    });
  }
  onReply('headers', (attempt, { response: { statusCode } }) => {
    if (statusCode >= 200 || statusCode === 101) attempt.answered(statusCode);
  });
  onReply('trailers', (attempt) => attempt.completed(false));
  onReply('error', (attempt) => attempt.completed(true));
}

module.exports = { followFetch };
