'use strict';
// Finds a package's files among the CommonJS modules, whether they were loaded before we came or are later.

const Module = /** @type {any} */ (require('node:module'));
const { wrap } = require('./wrap.js');

/**
 * @typedef {object} Package
 * @property {string} name
 * @property {string} lost What is not seen if its hooks do not fit.
 * @property {RegExp} files
 * @property {(requests: import('./requests.js').Requests, hooks: import('./integration.js').Integration,
 *   module: NodeJS.Module) => void} follow
 */

/** @param {import('./requests.js').Requests} requests @param {Package[]} packages */
function followPackages(requests, packages) {
  const hooks = requests.integration('the calls of its database clients', 'node:module');
  const consider = hooks.guarded((/** @type {NodeJS.Module} */ module) => {
    const found = module?.loaded && packages.find(({ files }) => files.test(module.filename));
    if (!found) return;
    const own = requests.integration(found.lost, found.name);
    own.guarded(found.follow)(requests, own, module);
  });

  hooks.guarded(() => {
    Object.values(Module._cache).forEach((module) => consider(module));
    hooks.wrap(Module.prototype, 'load', (original) =>
      /** @this {NodeJS.Module} @param {unknown[]} args */
      function load(...args) {
        const result = original.apply(this, args);
        consider(this);
        return result;
      });
  })();
}

/** @param {string} scheme @param {{host?: unknown, port?: unknown}} [address] */
function originOf(scheme, address) {
  const { host, port } = address ?? {};
  if (typeof host !== 'string' || !/^[\w.:-]+$/.test(host)) return `${scheme}:`;
  return `${scheme}://${host.includes(':') ? `[${host}]` : host}:${Number(port)}`;
}

/**
 * Ends an attempt when one of these methods of a library's short-lived object is called.
 * @param {import('./requests.js').Attempt} attempt
 * @param {import('./integration.js').Integration} hooks
 * @param {any} object
 * @param {Record<string, (first: unknown) => boolean | undefined>} methods Each says whether the
 *   attempt has failed, or nothing if it goes on.
 */
function endBy(attempt, hooks, object, methods) {
  for (const [name, judge] of Object.entries(methods)) {
    const end = hooks.guarded((/** @type {unknown} */ first) => {
      const hasFailed = judge(first);
      if (hasFailed !== undefined) attempt.completed(hasFailed);
    });
    wrap(object, name, (original) =>
      /** @this {unknown} @param {unknown[]} args */
      function ended(...args) {
        end(args[0]);
        return original.apply(this, args);
      });
  }
}

module.exports = { endBy, followPackages, originOf };
