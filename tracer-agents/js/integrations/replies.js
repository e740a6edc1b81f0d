'use strict';
// The status that a server has really sent, which `statusCode` need not be: that is 200 from the
// start, and can be set after the head has gone.

const { Buffer } = require('node:buffer');
const { wrap } = require('./wrap.js');

/** As ajaxtrace reads a status: the client got none. */
const NONE = 0;
const SWITCHING_PROTOCOLS = 101;
const STATUS_LINE = /^HTTP\/1\.[01] (\d{3})/;
const STATUS_LINE_LENGTH = 12;

/** @param {unknown} data What is written first of a reply. */
function statusIn(data) {
  const start = Buffer.isBuffer(data) ? data.toString('latin1', 0, STATUS_LINE_LENGTH) : data;
  return Number((typeof start === 'string' && STATUS_LINE.exec(start)?.[1]) || NONE);
}

/**
 * @param {any} response One of Node's own.
 * @param {number} writtenBefore What its socket had written when the request came.
 */
function statusSent({ _header: head, _headerSent: isHandedOn, socket }, writtenBefore) {
  // A socket that has closed drops what it is handed.
  return isHandedOn && socket && !(socket.bytesWritten <= writtenBefore) ? statusIn(head) : NONE;
}

/**
 * Reads the status of a reply that is written straight to the socket, as one to an upgrade is.
 * @param {import('node:net').Socket} socket
 * @param {(status: number) => void} onStatus Is called once, at the latest when the socket closes.
 */
function watchStatus(socket, onStatus) {
  /** @param {number} status */
  function report(status) {
    const steps = restores.splice(0).reverse();
    steps.forEach((restore) => restore());
    if (steps.length > 0) onStatus(status);
  }
  /** @param {unknown} data */
  function read(data) {
    const status = statusIn(data);
    if (status < 100 || status >= 200 || status === SWITCHING_PROTOCOLS) report(status);
  }
  /** @type {[string, (first: any) => void][]} */
  const watchers = [['_write', read], ['_writev', (pieces) => read(pieces[0]?.chunk)], ['_destroy', () => report(NONE)]];
  const restores = watchers.filter(([name]) => Reflect.get(socket, name)).map(([name, watch]) =>
    wrap(socket, name, (original) =>
      /** @this {unknown} @param {unknown[]} args */
      function write(...args) {
        watch(args[0]);
        return original.apply(this, args);
      }));
}

module.exports = { NONE, SWITCHING_PROTOCOLS, statusSent, watchStatus };
