'use strict';
// Requests by Bun's and Deno's `fetch`, which shows nothing of its work.
//
// A body's end can be seen only by whoever reads it, and reading it ourselves would take away its
// back pressure. So a request lasts until the program has read the body, if it starts to at once.

const { setImmediate } = require('node:timers');
const { toNanos } = require('../shared/clock.js');
const { addressOf } = require('../shared/text.js');
const { intercept } = require('../rewritten/callbacks.js');

/** @typedef {import('./requests.js').Attempt} Attempt */
/** @typedef {{attempt: Attempt, answeredAt: number, isRead: boolean, isOver: boolean}} Body */

const { apply } = Reflect;
const { then } = Promise.prototype;
const now = performance.now.bind(performance);
const READERS = ['arrayBuffer', 'blob', 'bytes', 'formData', 'json', 'text'];
/** Where Deno keeps the promise of a stream's end. */
const CLOSED = Symbol.for('nodejs.webstream.isClosedPromise');
/** A late read that takes longer than this has waited for the network. */
const PROMPT_MILLIS = 20;

/**
 * @param {import('./requests.js').Requests} requests
 * @returns {(reply: Response, attempt: Attempt) => void} Follows a reply whose headers have come.
 */
function followBodies(requests) {
  /** @type {WeakMap<object, Body>} By reply. */
  const bodies = new WeakMap();
  /** @type {Set<Response>} Those that have come in this turn, and are not being read. */
  const fresh = new Set();
  const hooks = requests.integration('the ends of replies', 'fetch');
  const missed = () => requests.host.skip('unsupported', 'the time of some replies\' bodies',
    'Bun and Deno show a body\'s end only to its reader, so one that is not read in the turn that it comes ends at its headers');

  /** @param {Body} body @param {unknown} promise Of its end. @param {(error: any) => boolean} isFailure */
  function endWith(body, promise, isFailure = () => true) {
    const since = now();
    /** @param {boolean} failed */
    const end = (failed) => (body.isOver ? now() - since > PROMPT_MILLIS && missed() : body.attempt.completed(failed));
    body.isRead = true;
    return apply(then, promise, [(/** @type {unknown} */ value) => (end(false), value), (/** @type {unknown} */ error) => {
      end(isFailure(error));
      throw error;
    }]);
  }
  /** @param {Body} body @param {unknown} promise One that the program does not get. @param {() => boolean} [isFailure] */
  const watch = (body, promise, isFailure) => apply(then, endWith(body, promise, isFailure), [undefined, () => {}]);
  /** @param {unknown} stream */
  const bodyOf = (stream) => [...fresh].filter((reply) => reply.body === stream).map((reply) => bodies.get(reply))[0];
  /** @param {(self: any) => Body | undefined} find @returns {(read: Function, self: any, args: any[]) => unknown} */
  const reading = (find) => (read, self, args) => {
    const body = find(self);
    const result = apply(read, self, args);
    // A body that is not JSON has still arrived.
    return body && !body.isRead && result instanceof Promise ? endWith(body, result, (error) => !(error instanceof SyntaxError)) : result;
  };

  for (const name of READERS) intercept(Response.prototype, name, reading((reply) => bodies.get(reply)));
  if ('Bun' in globalThis) {
    for (const name of [...READERS, 'pipeTo']) intercept(ReadableStream.prototype, name, reading(bodyOf));
    intercept(ReadableStream.prototype, 'pipeThrough', (pipeThrough, stream, args) => {
      const [{ readable, writable } = {}, options] = bodyOf(stream) && args[0] ? args : [];
      const isPlain = readable instanceof ReadableStream && writable instanceof WritableStream && options === undefined;
      if (!isPlain || stream.locked || writable.locked) return apply(pipeThrough, stream, args);
      // This is what it stands for, but for the promise that it keeps to itself.
      apply(then, stream.pipeTo(writable), [undefined, () => {}]);
      return readable;
    });
    intercept(ReadableStream.prototype, 'getReader', (getReader, stream, args) => {
      const [body, reader] = [bodyOf(stream), apply(getReader, stream, args)];
      if (body && !body.isRead) watch(body, reader.closed, () => stream.locked);
      return reader;
    });
  }

  /** The turn in which its headers came is over. */
  const settle = hooks.guarded((/** @type {Response} */ reply) => {
    const body = bodies.get(reply);
    fresh.delete(reply);
    if (!body || body.isRead) return;
    const stream = 'Bun' in globalThis ? undefined : /** @type {any} */ (reply.body);
    if (stream?.[CLOSED] && (stream.locked || reply.bodyUsed)) return void watch(body, stream[CLOSED].promise);
    if (reply.bodyUsed) missed();
    body.isOver = true;
    body.attempt.completed(false, toNanos(now() - body.answeredAt));
  });
  process.on('exit', () => fresh.forEach((reply) => settle(reply)));

  return (reply, attempt) => {
    bodies.set(reply, { attempt, answeredAt: now(), isRead: false, isOver: false });
    fresh.add(reply);
    setImmediate(settle, reply);
  };
}

/**
 * @param {import('./requests.js').Requests} requests
 * @param {(promise: object, attempt: Attempt) => void} tie Notes whose reply a promise waits for.
 */
function followOpaqueFetch(requests, tie) {
  const followBody = followBodies(requests);
  intercept(globalThis, 'fetch', (fetch, self, args) => {
    const [input, options] = args;
    const request = input instanceof Request ? input : undefined;
    const url = request?.url ?? (input instanceof URL ? input.href : input);
    const address = typeof url === 'string' && addressOf(String(options?.method ?? request?.method ?? 'GET').toUpperCase(), url);
    if (!address) return apply(fetch, self, args);
    const attempt = requests.begin(address.method, address.origin, address.target, 'context');
    try {
      const headers = new Headers(options?.headers ?? request?.headers);
      const ours = headers.has('traceparent') ? undefined : requests.headerFor(attempt);
      if (ours) headers.set(...ours);
      attempt.connected(undefined, headers.get('traceparent') ?? ours?.[1], true, headers.get('tracestate'));
      // An iterator of headers has been used up by now.
      if (ours || options?.headers) args = [input, Object.assign(Object.create(options ?? null), { ...options, headers })];
    } catch {
      // `fetch` will reject them itself.
    }
    const promise = apply(fetch, self, args).then((/** @type {Response} */ reply) => {
      attempt.answered(reply.status);
      followBody(reply, attempt);
      return reply;
    }, (/** @type {unknown} */ error) => {
      attempt.completed(true);
      throw error;
    });
    tie(promise, attempt);
    return promise;
  });
}

module.exports = { followOpaqueFetch };
