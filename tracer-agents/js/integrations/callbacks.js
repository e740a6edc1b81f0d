'use strict';
// Keeps a callback under the call that gave it to a timer, to `nextTick` or to another of Node's own
// functions, for as long as its request lasts.

const { modules, timers } = require('../shared/callbacks.json');

const { apply } = Reflect;

/**
 * @param {import('./requests.js').Requests} requests
 * @returns {() => void} Follows the built-in modules that the program has loaded since.
 */
function followCallbacks(requests) {
  const { scopes } = requests;
  const { calls } = scopes;
  const hooks = requests.integration('the requests of its timers and callbacks', 'its built-in functions');

  const tied = hooks.guarded((/** @type {Function} */ callback) => {
    if (!calls.mayBeGiven(callback)) return undefined;
    const mark = calls.mark();
    return /** @this {unknown} @param {unknown[]} args */ function (...args) {
      return scopes.owning(mark, () => apply(callback, this, args), true);
    };
  });

  /** @param {object} object @param {string} name @param {boolean} isLast */
  function follow(object, name, isLast) {
    // Node would turn a lazy property into a plain one by itself.
    if (typeof Object.getOwnPropertyDescriptor(object, name)?.value !== 'function') return;
    hooks.wrap(object, name, (original) => {
      /** @this {unknown} @param {any[]} args */
      function wrapper(...args) {
        const at = isLast ? args.length - 1 : 0;
        if (calls.innermost() && scopes.open.size > 0 && typeof args[at] === 'function') args[at] = tied(args[at]) ?? args[at];
        return apply(original, this, args);
      }
      // `promisify` and mocks read its properties.
      Object.setPrototypeOf(wrapper, original);
      return Object.defineProperties(wrapper, { name: { value: original.name }, length: { value: original.length } });
    });
  }

  const awaited = new Map(Object.entries(modules));
  const loaded = Reflect.get(process, 'moduleLoadList') ?? [];
  let seen = 0;
  const followLoaded = hooks.guarded(() => {
    while (seen < loaded.length) {
      const name = loaded[seen++].replace('NativeModule ', '');
      awaited.get(name)?.forEach((method) => follow(require(`node:${name}`), method, true));
      awaited.delete(name);
    }
  });
  hooks.guarded(() => timers.forEach((name) => follow(name === 'nextTick' ? process : globalThis, name, false)))();
  return followLoaded;
}

module.exports = { followCallbacks };
