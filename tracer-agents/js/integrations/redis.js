'use strict';
// Commands by `ioredis` and `redis`. Only a command's name is read, and no key or value.

const { Protocol } = require('../shared/protocol.js');
const { endBy, originOf } = require('./modules.js');

/**
 * @param {import('./requests.js').Requests} requests @param {import('./integration.js').Integration} hooks
 * @returns {(command: any, name: unknown, address?: object) => void} Follows one that has `resolve` and `reject`.
 */
function commandsOf(requests, hooks) {
  /** @type {WeakSet<object>} A command is sent again when the connection is ready, or is back. */
  const seen = new WeakSet();
  return hooks.guarded((command, name, address) => {
    if (seen.has(command)) return;
    seen.add(command);
    const method = typeof name === 'string' && /^[a-z][\w.-]*$/i.test(name) ? name.toUpperCase() : '(custom)';
    const attempt = requests.begin(method, originOf('redis', address), '', 'context', Protocol.CACHE);
    endBy(attempt, hooks, command, { resolve: () => false, reject: () => true });
  });
}

/** @type {import('./modules.js').Package['follow']} */
function followIoredis(requests, hooks, { exports }) {
  const follow = commandsOf(requests, hooks);
  hooks.wrap(exports.default.prototype, 'sendCommand', (original) =>
    /** @this {any} @param {any[]} args */
    function sendCommand(...args) {
      follow(args[0], args[0]?.name, this.options?.path ? undefined : this.options);
      return original.apply(this, args);
    });
}

/**
 * A command's `resolve` is in sight only as it goes into the queue's private list.
 * @type {import('./modules.js').Package['follow']}
 */
function followNodeRedis(requests, hooks, { children = [] }) {
  const follow = commandsOf(requests, hooks);
  const list = children.find(({ filename }) => /\/(linked-list|yallist)\.js$/.test(filename))?.exports;
  const isOwnList = Boolean(list?.DoublyLinkedList);
  for (const name of isOwnList ? ['push', 'unshift'] : ['pushNode', 'unshiftNode']) {
    hooks.wrap((isOwnList ? list.DoublyLinkedList : list)?.prototype, name, (original) =>
      /** @this {unknown} @param {any[]} args */
      function add(...args) {
        const entry = isOwnList ? args[0] : args[0]?.value;
        // Other packages may share the list's class.
        if (Array.isArray(entry?.args) && 'chainId' in entry) follow(entry, entry.args[0]);
        return original.apply(this, args);
      });
  }
}

/** @type {import('./modules.js').Package[]} */
const REDIS_PACKAGES = [
  { name: 'ioredis', lost: 'its commands by ioredis', files: /\/ioredis\/built\/(Redis|redis\/index)\.js$/, follow: followIoredis },
  { name: 'redis', lost: 'its commands by redis', files: /\/@redis\/client\/dist\/lib\/client\/commands-queue\.js$/, follow: followNodeRedis },
];

module.exports = { REDIS_PACKAGES };
