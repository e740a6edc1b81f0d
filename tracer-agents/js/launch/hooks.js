'use strict';
// Gets sources as Node and Deno load them.

const Module = require('node:module');
const { join } = require('node:path');
const { pathToFileURL } = require('node:url');

const CODE = /^(module|commonjs)(-typescript)?$/;

/**
 * @param {import('./sources.js').Sources} sources
 * @param {string} url
 * @param {{format?: string | null, source?: any}} loaded
 * @param {boolean} [isMain] Whether it is the program's entry, though we imported it.
 */
function rewriteLoaded(sources, url, loaded, isMain) {
  const { format, source } = loaded;
  const isCode = format ? CODE.test(format) : /\.[cm]?[jt]sx?$/.test(url);
  if (!isCode || !source || !sources.isSelected(url)) return loaded;
  const text = typeof source === 'string' ? source : new TextDecoder().decode(source);
  const options = format?.startsWith('module') ? { goal: /** @type {const} */ ('module'), isMain } : { isMain };
  return { ...loaded, source: sources.rewrite(url, text, options) };
}

/** @param {import('./sources.js').Sources} sources */
function hookNode(sources) {
  if (Module.registerHooks) {
    Module.registerHooks({ load: (url, context, next) => /** @type {any} */ (rewriteLoaded(sources, url, next(url, context))) });
  } else {
    Module.register(pathToFileURL(join(__dirname, 'hooks-thread.mjs')));
  }

  // This sees what a transpiler's hook has made, and in Node 20 all of CommonJS.
  const prototype = /** @type {any} */ (Module.prototype);
  const compile = prototype._compile;
  prototype._compile = function (/** @type {string} */ source, /** @type {string} */ path, /** @type {unknown[]} */ ...rest) {
    const options = String(rest[0]).startsWith('module') ? { goal: /** @type {const} */ ('module') } : {};
    return compile.call(this, sources.rewrite(path, source, options), path, ...rest);
  };
}

module.exports = { hookNode, rewriteLoaded };
