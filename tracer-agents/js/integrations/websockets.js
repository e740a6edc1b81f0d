'use strict';
// WebSocket messages, by `ws` and by Node's own client.

const { Protocol } = require('../shared/protocol.js');
const { socketAddress } = require('../shared/websocket.js');

/** @typedef {import('./requests.js').Requests} Requests */

const { apply } = Reflect;
const UNDICI = 'NativeModule internal/deps/undici/undici';
const LOST = 'its WebSocket messages';

/** @type {WeakMap<object, string>} The URL that each of a server's connections was opened with. */
const upgraded = new WeakMap();

/**
 * @param {Requests} requests @param {import('./integration.js').Integration} hooks @param {object} prototype
 * @param {string} dispatch The method that calls listeners.
 */
function followMessages(requests, hooks, prototype, dispatch) {
  const addressOf = (/** @type {any} */ socket) => socketAddress(socket.url || upgraded.get(socket._socket));
  const report = hooks.guarded((/** @type {any} */ socket) => {
    const { origin, target } = addressOf(socket);
    requests.begin('send', origin, target, 'context', Protocol.MESSAGE).completed(socket.readyState !== socket.OPEN);
  });
  const take = hooks.guarded((/** @type {unknown} */ socket) =>
    requests.take({ protocol: Protocol.MESSAGE, method: 'process', target: addressOf(socket).target }));
  const finish = hooks.guarded((/** @type {number} */ token) => requests.finish(token, 0));

  hooks.wrap(prototype, 'send', (original) =>
    /** @this {unknown} @param {unknown[]} args */
    function send(...args) {
      report(this);
      return apply(original, this, args);
    });
  hooks.wrap(prototype, dispatch, (original) =>
    /** @this {unknown} @param {any[]} args */
    function (...args) {
      const token = (args[0]?.type ?? args[0]) === 'message' && take(this);
      if (!token) return apply(original, this, args);
      try {
        return requests.scopes.serving(token, () => apply(original, this, args));
      } finally {
        finish(token);
      }
    });
}

/** @type {import('./modules.js').Package['follow']} */
function followWsServer(_, hooks, { exports: { prototype } }) {
  const remember = hooks.guarded((/** @type {any[]} */ args) => {
    const request = args.find((it) => it?.httpVersion);
    upgraded.set(request.socket, request.url);
  });
  hooks.wrap(prototype, 'completeUpgrade', (original) =>
    /** @this {unknown} @param {unknown[]} args */
    function completeUpgrade(...args) {
      remember(args);
      return apply(original, this, args);
    });
}

/** Node's own is a lazy global, and any look at it would load undici. @param {Requests} requests */
function followOwnWebSocket(requests) {
  const hooks = requests.integration(LOST, 'its own WebSocket');
  let isLoaded = false;
  const follow = hooks.guarded(() => {
    if (isLoaded || !Reflect.get(process, 'moduleLoadList').includes(UNDICI)) return;
    isLoaded = true;
    const own = globalThis.WebSocket?.prototype;
    // A program may have put `ws` there.
    if (own instanceof EventTarget) followMessages(requests, hooks, own, 'dispatchEvent');
  });
  // This is its handshake.
  hooks.subscribe('undici:client:sendHeaders', follow);
  follow();
}

/** @type {import('./modules.js').Package[]} */
const WEBSOCKET_PACKAGES = [
  { name: 'ws', lost: LOST, files: /\/ws\/lib\/websocket\.js$/, follow: (requests, hooks, ws) => followMessages(requests, hooks, ws.exports.prototype, 'emit') },
  { name: 'ws', lost: `the paths of ${LOST}`, files: /\/ws\/lib\/websocket-server\.js$/, follow: followWsServer },
];

module.exports = { WEBSOCKET_PACKAGES, followOwnWebSocket };
