'use strict';
// The requests that a `node:http` server takes, and so Express's.

const { IncomingMessage, Server } = require('node:http');
const net = require('node:net');
const { bounded } = require('../batch/text.js');

/**
 * @typedef {object} Host
 * @property {() => number | undefined} newToken Gives none once tracing is over.
 * @property {(token: number, work: () => unknown) => unknown} serving Runs work for a request.
 */

/**
 * @param {Host} host
 * @param {import('./requests.js').Requests} requests
 * @param {boolean} knowsSockets
 */
function followServers(host, requests, knowsSockets) {
  /** @type {WeakMap<object, number>} The token of each request that has not been answered. */
  const tokens = new WeakMap();

  const take = requests.guarded(
    /** @param {IncomingMessage} request @param {import('node:http').ServerResponse} response */
    (request, response) => {
      const token = host.newToken();
      if (token === undefined) return;
      const { remoteAddress, remotePort, localAddress, localPort } = request.socket;
      const socket = [remoteAddress, remotePort, localAddress, localPort];
      const traceparent = request.headers.traceparent ?? request.headers['ajaxtrace-id'];
      tokens.set(request, token);
      requests.mailbox.note({
        type: 'served',
        token,
        method: bounded(request.method ?? '', 32),
        target: (request.url ?? '').slice(0, 2049).toWellFormed(),
        socket: knowsSockets && socket.every(Boolean) ? socket : undefined,
        traceparent: traceparent && bounded(String(traceparent)),
      });
      const finish = () => tokens.delete(request) && requests.mailbox.note({ type: 'finished', token, status: response.statusCode });
      response.once('finish', finish).once('close', finish);
    },
  );

  /** @param {unknown} request @param {() => unknown} work */
  function serving(request, work) {
    const token = tokens.get(/** @type {object} */ (request));
    return token === undefined ? work() : host.serving(token, work);
  }

  // An HTTPS server is no `http.Server`.
  const { prototype } = Server.prototype instanceof net.Server ? net.Server : Server;
  requests.wrap(prototype, 'emit', (original) =>
    /** @this {unknown} @param {any[]} args */
    function emit(...args) {
      if (args[0] !== 'request' || !(args[1] instanceof IncomingMessage)) return original.apply(this, args);
      take(args[1], args[2]);
      return serving(args[1], () => original.apply(this, args));
    });
  // A handler that needs the body is called when that has been read.
  requests.wrap(IncomingMessage.prototype, 'emit', (original) =>
    /** @this {unknown} @param {unknown[]} args */
    function emit(...args) {
      return tokens.has(/** @type {object} */ (this)) ? serving(this, () => original.apply(this, args)) : original.apply(this, args);
    });
}

module.exports = { followServers };
