'use strict';
// A launched program's requests, by the hooks of an attached Node where those work.

const http = require('node:http');
const { followFetch } = require('../integrations/fetch.js');
const { followHttp } = require('../integrations/http.js');
const { followHttp2 } = require('../integrations/http2.js');
const { Requests } = require('../integrations/requests.js');
const { followServe } = require('../integrations/serve.js');
const { followServing } = require('../integrations/serving.js');
const { followOwnWebSocket } = require('../integrations/websockets.js');
const { followCallbacks, intercept } = require('../rewritten/callbacks.js');
const { Evidence } = require('../rewritten/evidence.js');
const { OWN_HEADER } = require('../shared/protocol.js');
const { isNarrowed } = require('../shared/selection.js');
const { hostFor } = require('./callers.js');
const { followPromises } = require('./promises.js');
const { scopesFor } = require('./scopes.js');
const { followOpaqueFetch } = require('../integrations/opaque-fetch.js');

/** For how long it stands whether a traced process listens at an origin. */
const ANSWER_MILLIS = 1000;
const MAX_ORIGINS = 1000;

/**
 * @param {import('./session.js').Session} session
 * @returns {(origin: string) => boolean} Whether a traced process listens there.
 */
function tracedOrigins(session) {
  /** @type {Map<string, {isTraced: boolean, until: number}>} */
  const answers = new Map();
  return (origin) => {
    let answer = answers.get(origin);
    if (!answer || answer.until < performance.now()) {
      if (answers.size === MAX_ORIGINS) answers.clear();
      const [isTraced = false] = session.ask({ type: 'listens', origin });
      answers.set(origin, (answer = { isTraced, until: performance.now() + ANSWER_MILLIS }));
    }
    return answer.isTraced;
  };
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
 * @param {import('../shared/messages.js').Settings} settings
 * @param {import('../rewritten/recorder.js').Recorder} recorder
 */
function followNetwork(runtime, session, settings, recorder) {
  const replies = followCallbacks(recorder, new Evidence(recorder.bundles));
  const scopes = scopesFor(recorder, isNarrowed(settings));
  const promises = followPromises(scopes, recorder.whenStopped);
  const given = new Set(settings.propagate.map((origin) => new URL(origin).origin));
  const isTraced = tracedOrigins(session);
  /** @param {string} origin */
  function headerName(origin) {
    if (recorder.isLive && given.has(origin)) return 'traceparent';
    // Unasked, Bun and Deno mark a request with a header that no other tracer heeds.
    return recorder.isLive && runtime !== 'node' && isTraced(origin) ? OWN_HEADER : undefined;
  }

  const requests = new Requests(hostFor(recorder, promises.fetching, session), scopes, headerName, recorder.whenStopped);
  const begin = followHttp(requests);
  followServing(requests, runtime !== 'bun');
  if (runtime === 'bun') followBunHttp(begin);
  if (runtime !== 'node') {
    followServe(requests);
    return followOpaqueFetch(requests, (promise, { token }) => replies.set(promise, { token }));
  }
  scopes.onFirstRequest = promises.start;
  followHttp2(requests);
  followFetch(requests);
  followOwnWebSocket(requests);
  intercept(globalThis, 'fetch', (fetch, self, args) => {
    if (!recorder.isLive) return Reflect.apply(fetch, self, args);
    const work = { cause: recorder.current(), token: 0 };
    // undici gets to its request some awaits later.
    const promise = promises.within(work, () => Reflect.apply(fetch, self, args));
    replies.set(promise, work);
    return promise;
  });
}

module.exports = { followNetwork };
