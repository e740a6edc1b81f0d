'use strict';
// The requests that a `node:http` server takes, and so Express's.

const { IncomingMessage, Server, ServerResponse } = require('node:http');
const net = require('node:net');
const { followHttp2Servers } = require('./http2-server.js');
const { NONE, SWITCHING_PROTOCOLS, statusSent, watchStatus } = require('./replies.js');
const { IS_NODE } = require('./requests.js');
const { wrap } = require('./wrap.js');

/** The events by which a server hands a request to the program, with a response or with its socket. */
const WITH_RESPONSE = new Set(['request', 'checkContinue', 'checkExpectation']);
const WITH_SOCKET = new Set(['upgrade', 'connect']);
/** Of those that have an `emit` of ours and have not closed. */
const MAX_SERVERS = 1000;

/**
 * @typedef {object} Exchange
 * @property {number} token
 * @property {net.Socket | undefined} socket
 * @property {number} writtenBefore
 * @property {number} rawStatus That of a reply that went past the response.
 * @property {boolean} isOver
 */

/**
 * @param {import('./requests.js').Requests} requests
 * @param {boolean} knowsSockets
 */
function followServers(requests, knowsSockets) {
  const { host } = requests;
  const hooks = requests.integration('the requests that its servers take', 'node:http');
  /** @type {WeakMap<object, Exchange>} By request, and by response. */
  const exchanges = new WeakMap();
  /** @type {WeakMap<object, Set<Exchange>>} By socket, those that came before an earlier one was answered. */
  const pipelined = new WeakMap();
  /** @type {Map<object, () => void>} Each with how to take our `emit` off it. */
  const servers = new Map();
  let hasMentionedHttp2 = false;
  const http2 = followHttp2Servers(requests);

  /** @param {Exchange} exchange @param {number} status */
  function finish(exchange, status) {
    if (exchange.isOver) return;
    exchange.isOver = true;
    requests.finish(exchange.token, status);
    // When a socket closes, Node tells only the response whose turn it is.
    const waiting = exchange.socket && pipelined.get(exchange.socket);
    waiting?.delete(exchange);
    if (waiting && exchange.socket?.destroyed) {
      pipelined.delete(exchange.socket);
      waiting.forEach((other) => finish(other, NONE));
    }
  }

  const take = hooks.guarded(
    /** @param {IncomingMessage} request @param {ServerResponse} [response] */
    (request, response) => {
      const token = exchanges.has(request) ? 0 : requests.takeRequest(request, { knowsSockets });
      if (token === 0) return;
      const { socket } = request;
      /** @type {Exchange} */
      const exchange = { token, socket, writtenBefore: socket?.bytesWritten, rawStatus: NONE, isOver: false };
      exchanges.set(request, exchange);
      if (response) exchanges.set(response, exchange);
      if (!IS_NODE || !(socket instanceof net.Socket)) return;
      requests.queued(token, socket);
      const answering = Reflect.get(socket, '_httpMessage');
      if (response && answering && answering !== response) {
        pipelined.set(socket, (pipelined.get(socket) ?? new Set()).add(exchange));
      } else if (!response || request.headers?.upgrade) {
        // With no listener for upgrades, a request's handler may take its socket over.
        watchStatus(socket, hooks.guarded((status) => {
          exchange.rawStatus = status;
          if (!response || status === SWITCHING_PROTOCOLS) finish(exchange, status);
        }));
      }
    },
  );

  const answer = hooks.guarded(
    /** @param {ServerResponse} response @param {boolean} isWhole */
    (response, isWhole) => {
      const exchange = exchanges.get(response);
      if (!exchange || exchange.isOver) return;
      if (IS_NODE) finish(exchange, statusSent(response, exchange.writtenBefore) || exchange.rawStatus);
      else finish(exchange, isWhole || response.headersSent ? response.statusCode : NONE);
    },
  );

  /** @param {any} request @param {Function} emit @param {unknown} emitter @param {unknown[]} args */
  function emitFor(request, emit, emitter, args) {
    const exchange = exchanges.get(request);
    if (!exchange) return http2.emitFor(request, emit, emitter, args);
    if (exchange.isOver || !hooks.isIn) return emit.apply(emitter, args);
    return requests.scopes.serving(exchange.token, () => emit.apply(emitter, args));
  }
  requests.workFor = emitFor;
  requests.exchangeOf = (request) => exchanges.get(request) ?? http2.exchanges.get(request);

  const notice = hooks.guarded(
    /** @param {object} server @param {unknown} event */
    (server, event) => {
      if (event === 'close') {
        servers.get(server)?.();
        servers.delete(server);
      } else if (event === 'stream' && !hasMentionedHttp2) {
        hasMentionedHttp2 = true;
        host.skip('unsupported', 'the requests that its HTTP/2 servers take', 'in Bun and Deno only those of HTTP/1 are followed; their handlers are traced as flows of their own');
      }
    },
  );

  /** @param {Function} original */
  const serverEmit = (original) =>
    /** @this {object} @param {any[]} args */
    function emit(...args) {
      const [event, request, response] = args;
      if (!(request instanceof IncomingMessage)) {
        if (IS_NODE && (event === 'stream' || event === 'request')) return http2.emit(original, this, args);
        notice(this, event);
        return original.apply(this, args);
      }
      if (WITH_RESPONSE.has(event) && response instanceof ServerResponse) take(request, response);
      else if (IS_NODE && WITH_SOCKET.has(event)) take(request);
      return emitFor(request, original, this, args);
    };

  hooks.guarded(() => {
    // An HTTPS server is no `http.Server`.
    const { prototype } = Server.prototype instanceof net.Server ? net.Server : Server;
    hooks.wrap(prototype, 'emit', serverEmit);
    const ours = prototype.emit;

    // pm2 and OpenTelemetry give `http.Server` an `emit` that may never reach ours. They check it
    // before they put it back, so ours goes on the server itself.
    /** @param {net.Server} [server] */
    function reach(server) {
      if (!server || server.emit === ours || servers.has(server) || servers.size >= MAX_SERVERS) return;
      if (Object.isExtensible(server)) servers.set(server, wrap(server, 'emit', serverEmit));
    }
    hooks.onRemoval(() => {
      servers.forEach((restore) => restore());
      servers.clear();
    });
    if (IS_NODE) {
      hooks.subscribe('net.server.socket', ({ socket }) => reach(socket.server));
      // Also the requests that Node answers by itself.
      hooks.subscribe('http.server.request.start', ({ request, response, server }) => {
        reach(server);
        take(request, response);
      });
    }

    // A handler that needs the body is called when that has been read.
    hooks.wrap(IncomingMessage.prototype, 'emit', (original) =>
      /** @this {object} @param {unknown[]} args */
      function emit(...args) {
        return exchanges.has(this) ? emitFor(this, original, this, args) : original.apply(this, args);
      });
    // Listeners of ours would count towards Node's warning of a leak.
    hooks.wrap(ServerResponse.prototype, 'emit', (original) =>
      /** @this {ServerResponse} @param {unknown[]} args */
      function emit(...args) {
        if (args[0] === 'finish' || args[0] === 'close') answer(this, args[0] === 'finish');
        return original.apply(this, args);
      });
  })();
}

module.exports = { followServers };
