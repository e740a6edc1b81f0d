'use strict';
// Finds a package's files among the modules, whether they were loaded before we came or are later.

const Module = /** @type {any} */ (require('node:module'));
const { wrap } = require('./wrap.js');

/**
 * @typedef {object} Package
 * @property {string} name
 * @property {string} lost What is not seen if its hooks do not fit.
 * @property {RegExp} files
 * @property {(requests: import('./requests.js').Requests, hooks: import('./integration.js').Integration,
 *   module: {exports: any, children?: NodeJS.Module[]}) => void} follow
 */

/** Of the packages, only this one comes as ES modules. */
const ES_MODULES = '/@nestjs/core/';

/** @type {Set<string>} Files that may be a package's, and that `require` may not know of. */
const compiled = new Set();

/** @param {string} path Of a script that the runtime has compiled, or is about to. */
function noticeScript(path) {
  if (path.includes(ES_MODULES)) compiled.add(path);
}

/**
 * @param {import('./requests.js').Requests} requests @param {Package[]} packages
 * @returns {() => void} Follows the ES modules, which have all run by the time of a request.
 */
function followPackages(requests, packages) {
  const hooks = requests.integration('the calls of its frameworks and clients', 'node:module');
  /** @type {WeakSet<object>} */
  const followed = new WeakSet();
  const consider = hooks.guarded((/** @type {string} */ path, /** @type {() => NodeJS.Module} */ find) => {
    const found = packages.find(({ files }) => files.test(path));
    if (!found) return;
    const own = requests.integration(found.lost, found.name);
    own.guarded(() => {
      const module = find();
      if (followed.has(module)) return;
      followed.add(module);
      found.follow(requests, own, module);
    })();
  });

  hooks.guarded(() => {
    for (const module of Object.values(Module._cache)) if (module?.loaded) consider(module.filename, () => module);
    // Bun's modules have no `load`.
    const [loader, name] = process.versions.bun ? [Module._extensions, '.js'] : [Module.prototype, 'load'];
    hooks.wrap(loader, name, (original) =>
      /** @this {NodeJS.Module} @param {any[]} args */
      function load(...args) {
        const result = original.apply(this, args);
        const [module, path] = name === 'load' ? [this, args[0]] : args;
        consider(path, () => module);
        return result;
      });
  })();
  return () => {
    for (const path of compiled) {
      compiled.delete(path);
      consider(path, () => {
        Module.createRequire(path)(path);
        return Module._cache[path];
      });
    }
  };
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

module.exports = { endBy, followPackages, noticeScript, originOf };
