'use strict';
// WebSocket messages. Each is named by its socket's path, and nothing of its content is read.

const { Protocol } = require('./protocol.js');

const WEBSOCKET_URL = /^(?:(\w+:\/\/)(?:[^/]*@)?([^/?#]*))?([^?#]*)/;

/**
 * What a WebSocket's messages are named by. Its query often holds a token.
 * @param {string | undefined} url A server knows only the path, and none of a connection from before the attach.
 */
function socketAddress(url) {
  const [, scheme = 'ws:', host = '', path] = WEBSOCKET_URL.exec(url ?? '') ?? [];
  return { origin: scheme + host, target: url ? path || '/' : '(WebSocket)' };
}

/**
 * A page has given a message to its socket.
 * @param {import('./protocol.js').Notes} notes @param {{token: number, cause: number, url: string, isOpen: boolean}} message
 */
function reportSent(notes, { token, cause, url, isOpen }) {
  notes.sent({ token, cause, protocol: Protocol.MESSAGE, method: 'send', ...socketAddress(url) });
  notes.completed({ token, hasFailed: !isOpen });
}

/**
 * A page is about to handle a message, whose listeners become its callbacks.
 * @param {import('./protocol.js').Notes} notes @param {number} token @param {string} url
 */
function reportReceived(notes, token, url) {
  notes.served({ token, protocol: Protocol.MESSAGE, method: 'process', target: socketAddress(url).target });
  notes.finished({ token });
  return token;
}

module.exports = { reportReceived, reportSent, socketAddress };
