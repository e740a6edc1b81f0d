'use strict';
// Requests by `node:http` and `node:https`.

const { Agent, ClientRequest, IncomingMessage } = require('node:http');
const { OWN_HEADER } = require('../shared/protocol.js');
const { IS_NODE } = require('./requests.js');

/** @type {Record<string, string>} */
const DEFAULT_PORTS = { 'http:': '80', 'https:': '443' };

/** @type {Set<unknown>} */
const OBSERVED = new Set(['socket', 'finish', 'response', 'upgrade', 'connect', 'error', 'close']);

/** @param {ClientRequest} request @param {unknown} port */
function originOf(request, port) {
  const { protocol, host } = request;
  if (!port) return `${protocol}//${request.getHeader('host') ?? host}`;
  const name = host.includes(':') ? `[${host}]` : host.toLowerCase();
  return `${protocol}//${name}${String(port) === DEFAULT_PORTS[protocol] ? '' : `:${port}`}`;
}

/** @param {import('./requests.js').Requests} requests */
function followHttp(requests) {
  const hooks = requests.integration('its requests by node:http', 'node:http');
  /** @type {WeakMap<object, import('./requests.js').Attempt>} */
  const attempts = new WeakMap();

  const propagate = hooks.guarded(
    /** @param {ClientRequest} request */
    (request) => {
      const attempt = attempts.get(request);
      const header = attempt && requests.headerFor(attempt);
      if (header && !request.headersSent && !request.hasHeader('traceparent')) request.setHeader(...header);
    },
  );

  const begin = hooks.guarded(
    /** @param {ClientRequest} request @param {unknown} port @param {'context' | 'unknown'} cause */
    (request, port, cause) => {
      if (!(request instanceof ClientRequest) || attempts.has(request)) return;
      attempts.set(request, requests.begin(request.method, originOf(request, port), request.path, cause));
      if (!IS_NODE) propagate(request);
    },
  );

  const observe = hooks.guarded(
    /** @param {ClientRequest} request @param {import('./requests.js').Attempt} attempt @param {unknown} event @param {any} reply */
    (request, attempt, event, reply) => {
      const isAnswer = event === 'response' || event === 'upgrade' || event === 'connect';
      const isEnd = event === 'error' || event === 'close';
      // At 'socket' only a reused connection has its ports, and a reply can come before 'finish'.
      const isUnsent = event === 'socket' && request.headersSent && Boolean(request.socket?.remotePort);
      if (!attempt.isConnected && (isUnsent || event !== 'socket')) {
        const traceparent = request.getHeader('traceparent');
        attempt.connected(request.socket, traceparent ?? request.getHeader(OWN_HEADER), isUnsent, traceparent && request.getHeader('tracestate'));
      }
      if (isAnswer) attempt.answered(reply?.statusCode ?? 0);
      // Bun closes a request while its reply is still being read.
      const isReplyWell = event === 'close' && /** @type {any} */ (request).res?.destroyed === false;
      if (isEnd || (isAnswer && event !== 'response')) attempt.completed(isEnd && !isReplyWell);
    },
  );

  const complete = hooks.guarded(
    /** @param {ClientRequest} request */ (request) => attempts.get(request)?.completed(false),
  );

  hooks.guarded(() => {
    // The first two run in the request's constructor, before it can be queued. Node 20 lacks the
    // channel, so there a request that has no ordinary agent is first seen when it gets a socket.
    hooks.wrap(Agent.prototype, 'addRequest', (original) =>
      /** @this {Agent} @param {[ClientRequest, { port?: unknown }?]} args */
      function addRequest(...args) {
        begin(args[0], args[1]?.port, 'context');
        return original.apply(this, args);
      });
    hooks.subscribe('http.client.request.created', ({ request }) => begin(request, 0, 'context'));
    if (!process.versions.bun) {
      hooks.wrap(ClientRequest.prototype, 'onSocket', (original) =>
        /** @this {ClientRequest} @param {unknown[]} args */
        function onSocket(...args) {
          begin(this, 0, 'unknown');
          return original.apply(this, args);
        });
    }
    // Until the head is made, the program may add a `traceparent` of its own.
    if (IS_NODE) {
      hooks.wrap(ClientRequest.prototype, '_implicitHeader', (original) =>
        /** @this {ClientRequest} @param {unknown[]} args */
        function _implicitHeader(...args) {
          propagate(this);
          const result = original.apply(this, args);
          const attempt = this.socket && attempts.get(this);
          if (attempt) observe(this, attempt, 'socket', undefined);
          return result;
        });
    }

    hooks.wrap(ClientRequest.prototype, 'emit', (original) =>
      /** @this {ClientRequest} @param {unknown[]} args */
      function emit(...args) {
        const attempt = attempts.get(this);
        if (attempt && OBSERVED.has(args[0])) observe(this, attempt, args[0], args[1]);
        return requests.emitFor(attempt, original, this, args);
      });
    hooks.wrap(IncomingMessage.prototype, 'emit', (original) =>
      /** @this {IncomingMessage & { req?: ClientRequest }} @param {unknown[]} args */
      function emit(...args) {
        return requests.emitFor(this.req && attempts.get(this.req), original, this, args);
      });
    // The parser pushes null when the reply is complete. 'end' waits until the program has read it.
    hooks.wrap(IncomingMessage.prototype, 'push', (original) =>
      /** @this {IncomingMessage & { req?: ClientRequest }} @param {unknown[]} args */
      function push(...args) {
        if (args[0] === null && this.req && this.complete) complete(this.req);
        return original.apply(this, args);
      });
  })();
  return begin;
}

module.exports = { followHttp };
