'use strict';
// Requests by `node:http` and `node:https`.

const { Agent, ClientRequest, IncomingMessage } = require('node:http');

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
  const { guarded } = requests;
  /** @type {WeakMap<object, import('./requests.js').Attempt>} */
  const attempts = new WeakMap();

  const begin = guarded(
    /** @param {ClientRequest} request @param {unknown} port @param {'context' | 'unknown'} cause */
    (request, port, cause) => {
      if (!(request instanceof ClientRequest) || attempts.has(request)) return;
      const attempt = requests.begin(request.method, originOf(request, port), request.path, cause);
      attempts.set(request, attempt);
      const traceparent = requests.traceparentFor(attempt);
      if (traceparent && !request.headersSent && !request.hasHeader('traceparent')) {
        request.setHeader('traceparent', traceparent);
      }
    },
  );

  // The first two run in the request's constructor, before it can be queued. Node 20 lacks the
  // channel, so there a request that has no ordinary agent is first seen when it gets a socket.
  requests.wrap(Agent.prototype, 'addRequest', (original) =>
    /** @this {Agent} @param {[ClientRequest, { port?: unknown }?]} args */
    function addRequest(...args) {
      begin(args[0], args[1]?.port, 'context');
      return original.apply(this, args);
    });
  requests.subscribe('http.client.request.created', ({ request }) => begin(request, 0, 'context'));
  requests.wrap(ClientRequest.prototype, 'onSocket', (original) =>
    /** @this {ClientRequest} @param {unknown[]} args */
    function onSocket(...args) {
      begin(this, 0, 'unknown');
      return original.apply(this, args);
    });

  const observe = guarded(
    /** @param {ClientRequest} request @param {import('./requests.js').Attempt} attempt @param {unknown} event @param {any} reply */
    (request, attempt, event, reply) => {
      const isAnswer = event === 'response' || event === 'upgrade' || event === 'connect';
      const isEnd = event === 'error' || event === 'close';
      // At 'socket' only a reused connection has its ports, and a reply can come before 'finish'.
      const isUnsent = event === 'socket' && Boolean(request.socket?.remotePort);
      if (!attempt.isConnected && (isUnsent || event !== 'socket')) {
        attempt.connected(request.socket, request.getHeader('traceparent'), isUnsent);
      }
      if (isAnswer) attempt.answered(reply?.statusCode ?? 0);
      // Bun closes a request while its reply is still being read.
      const isReplyWell = event === 'close' && /** @type {any} */ (request).res?.destroyed === false;
      if (isEnd || (isAnswer && event !== 'response')) attempt.completed(isEnd && !isReplyWell);
    },
  );

  requests.wrap(ClientRequest.prototype, 'emit', (original) =>
    /** @this {ClientRequest} @param {unknown[]} args */
    function emit(...args) {
      const attempt = attempts.get(this);
      if (attempt && OBSERVED.has(args[0])) observe(this, attempt, args[0], args[1]);
      return requests.emitFor(attempt, original, this, args);
    });
  requests.wrap(IncomingMessage.prototype, 'emit', (original) =>
    /** @this {IncomingMessage & { req?: ClientRequest }} @param {unknown[]} args */
    function emit(...args) {
      return requests.emitFor(this.req && attempts.get(this.req), original, this, args);
    });

  // The parser pushes null when the reply is complete. 'end' waits until the program has read it.
  const complete = guarded(
    /** @param {ClientRequest} request */ (request) => attempts.get(request)?.completed(false),
  );
  requests.wrap(IncomingMessage.prototype, 'push', (original) =>
    /** @this {IncomingMessage & { req?: ClientRequest }} @param {unknown[]} args */
    function push(...args) {
      if (args[0] === null && this.req && this.complete) complete(this.req);
      return original.apply(this, args);
    });
  return begin;
}

module.exports = { followHttp };
