'use strict';
// A launched program's requests, by the hooks of an attached Node where those work.

const { AsyncLocalStorage } = require('node:async_hooks');
const http = require('node:http');
const { addressOf } = require('../batch/text.js');
const { followFetch } = require('../node/fetch.js');
const { followHttp } = require('../node/http.js');
const { followHttp2 } = require('../node/http2.js');
const { Requests } = require('../node/requests.js');
const { followServers } = require('../node/server.js');
const { intercept } = require('../rewritten/callbacks.js');

/** @typedef {import('../rewritten/callbacks.js').Reply} Reply */

/** Attempts have the upper half of the tokens. */
const FIRST_TOKEN = 2 ** 31;
const MAX_CALLERS = 10_000;
/** For how long it stands that no traced process listens at an origin. */
const UNHEARD_MILLIS = 1000;

/**
 * Gives those hooks the recorder in place of the probes' mailbox and promise hooks.
 * @param {import('../rewritten/recorder.js').Recorder} recorder
 * @param {() => (Reply & {cause: number}) | undefined} fetching The `fetch` that is at work.
 */
function adapt(recorder, fetching) {
  /** @type {Map<number, number>} By attempt, for its retries. */
  const callers = new Map();
  /** @param {any} note */
  function note(note) {
    if (note.type !== 'sent') return recorder.note(note);
    const fetch = note.lineage && fetching();
    const cause = note.after ? callers.get(note.after) : (fetch?.cause ?? (note.lineage && recorder.current()));
    if (fetch) fetch.token = FIRST_TOKEN + note.id;
    callers.set(note.id, cause).delete(note.id - MAX_CALLERS);
    recorder.note({ ...note, cause });
  }
  const promises = {
    lineage: () => [],
    replying: (/** @type {number} */ id) => void (recorder.cause = recorder.reply = id && FIRST_TOKEN + id),
    replyingThisTurn() {},
  };
  return { mailbox: { note, context: new Float64Array(4) }, promises };
}

/**
 * @param {import('./session.js').Session} session
 * @returns {(origin: string) => boolean} Whether a traced process listens there.
 */
function tracedOrigins(session) {
  /** @type {Map<string, number>} Until when the answer is no. */
  const unheard = new Map();
  return (origin) => {
    if (!unheard.has(origin) || Number(unheard.get(origin)) < performance.now()) {
      const [isTraced] = session.ask({ type: 'listens', origin });
      unheard.set(origin, isTraced ? NaN : performance.now() + UNHEARD_MILLIS);
    }
    return Number.isNaN(unheard.get(origin));
  };
}

/**
 * Bun's and Deno's `fetch` shows nothing of its work, so a request lasts until its reply's headers.
 * @param {Requests} requests @param {WeakMap<object, Reply>} replies
 */
function followOpaqueFetch(requests, replies) {
  intercept(globalThis, 'fetch', (fetch, self, args) => {
    const [input, options] = args;
    const request = input instanceof Request ? input : undefined;
    const url = request?.url ?? (input instanceof URL ? input.href : input);
    const address = typeof url === 'string' && addressOf(String(options?.method ?? request?.method ?? 'GET').toUpperCase(), url);
    if (!address) return Reflect.apply(fetch, self, args);
    const attempt = requests.begin(address.method, address.origin, address.target, 'context');
    try {
      const headers = new Headers(options?.headers ?? request?.headers);
      const minted = headers.has('traceparent') ? undefined : requests.traceparentFor(attempt);
      if (minted) headers.set('traceparent', minted);
      attempt.connected(undefined, headers.get('traceparent'), true);
      // An iterator of headers has been used up by now.
      if (minted || options?.headers) args = [input, Object.assign(Object.create(options ?? null), { ...options, headers })];
    } catch {
      // `fetch` will reject them itself.
    }
    const promise = Reflect.apply(fetch, self, args).then((/** @type {Response} */ reply) => {
      attempt.answered(reply.status);
      attempt.completed(false);
      return reply;
    }, (/** @type {unknown} */ error) => {
      attempt.completed(true);
      throw error;
    });
    replies.set(promise, { token: FIRST_TOKEN + attempt.id });
    return promise;
  });
}

/**
 * Bun's `node:http` uses no agent, and its sockets are stand-ins.
 * @param {(request: http.ClientRequest, port: unknown, cause: 'context') => void} begin
 */
function followBunHttp(begin) {
  for (const client of /** @type {any[]} */ ([http, require('node:https')])) {
    intercept(client, 'request', (original, self, args) => {
      const request = Reflect.apply(original, self, args);
      begin(request, args.map((it) => (typeof it === 'string' ? URL.parse(it) : it)?.port).findLast(Boolean), 'context');
      return request;
    });
    intercept(client, 'get', (_, self, args) => {
      const request = Reflect.apply(client.request, self, args);
      request.end();
      return request;
    });
  }
}

/**
 * @param {string} runtime
 * @param {import('./session.js').Session} session
 * @param {import('./session.js').Settings} settings
 * @param {import('../rewritten/recorder.js').Recorder} recorder
 * @param {WeakMap<object, Reply>} replies
 */
function followNetwork(runtime, session, { propagate }, recorder, replies) {
  /** @type {AsyncLocalStorage<Reply & {cause: number}>} undici gets to its request some awaits later. */
  const fetching = new AsyncLocalStorage();
  const { mailbox, promises } = adapt(recorder, () => fetching.getStore());
  const given = new Set(propagate.map((origin) => new URL(origin).origin));
  const isTraced = tracedOrigins(session);
  /** @param {string} origin */
  const propagates = (origin) => recorder.isLive && (given.has(origin) || (runtime !== 'node' && isTraced(origin)));
  /** @type {import('../node/requests.js').Guard} */
  const guarded = (step) => (...args) => {
    try {
      step(...args);
    } catch (error) {
      session.skipped('some requests', `the agent failed: ${error}`);
    }
  };

  const requests = new Requests(mailbox, promises, propagates, [], guarded);
  const begin = followHttp(requests);
  followServers({
    newToken: () => (recorder.isLive ? recorder.stack.newToken() : undefined),
    serving: (token, work) => (recorder.stack.top === null ? recorder.serving(token, work) : work()),
  }, requests, runtime !== 'bun');
  if (runtime === 'bun') followBunHttp(begin);
  if (runtime !== 'node') return followOpaqueFetch(requests, replies);
  followHttp2(requests);
  followFetch(requests);
  intercept(globalThis, 'fetch', (fetch, self, args) => {
    if (!recorder.isLive) return Reflect.apply(fetch, self, args);
    const work = { cause: recorder.current(), token: 0 };
    const promise = fetching.run(work, () => Reflect.apply(fetch, self, args));
    replies.set(promise, work);
    return promise;
  });
}

module.exports = { followNetwork };
