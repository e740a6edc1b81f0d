'use strict';
// Gets sources as Bun loads them.

const { readFileSync } = require('node:fs');
const Module = /** @type {any} */ (require('node:module'));
const { extname, join } = require('node:path');

const { Bun } = /** @type {any} */ (globalThis);
const APPLICATION = /^(?!.*\/node_modules\/).*\.[cm]?[jt]sx?$/;
const ANY = /\.[cm]?[jt]sx?$/;

/** As Bun decides it. @param {string} path @param {string} source @param {string} loader */
function isCommonJs(path, source, loader) {
  if (/\.m[jt]s$/.test(path)) return false;
  if (/\.c[jt]s$/.test(path)) return true;
  const { exports, imports } = new Bun.Transpiler({ loader }).scan(source);
  const hasModuleSyntax = exports.length > 0 || imports.some((/** @type {any} */ it) => it.kind === 'import-statement');
  return !hasModuleSyntax && /\b(module\s*[.[]|exports\s*[.[,)]|require\.main\b|typeof\s+(module|exports)\b)/.test(source);
}

/** @param {import('./sources.js').Sources} sources @param {boolean} hasIncludes */
function hookBun(sources, hasIncludes) {
  /** @param {string} path */
  function read(path) {
    const loader = extname(path).slice(1).replace(/^[cm]/, '').replace(/^js$/, 'jsx');
    const source = readFileSync(path, 'utf8');
    const isScript = isCommonJs(path, source, loader);
    const options = { hasJsx: loader.endsWith('x') };
    return { isScript, loader, rewrite: () => sources.rewrite(path, source, options) };
  }

  // A plugin's result is always taken for an ES module, so CommonJS goes through `require`.
  const filter = hasIncludes ? ANY : APPLICATION;
  for (const extension of ['.js', '.cjs', '.ts', '.cts']) {
    const original = Module._extensions[extension];
    Module._extensions[extension] = (/** @type {any} */ module, /** @type {string} */ path) => {
      const file = filter.test(path) ? read(path) : undefined;
      if (!file?.isScript) return original(module, path);
      const code = file.rewrite();
      return module._compile(file.loader === 'ts' ? new Bun.Transpiler({ loader: 'ts' }).transformSync(code) : code, path);
    };
  }
  /** @param {{path: string}} request */
  function load({ path }) {
    const { isScript, loader, rewrite } = read(path);
    if (!isScript) return { contents: rewrite(), loader };
    const module = new Module(path);
    Object.assign(module, { filename: path, paths: Module._nodeModulePaths(join(path, '..')) });
    require.cache[path] = module;
    Module._extensions[/\.c?ts$/.test(path) ? '.ts' : '.js'](module, path);
    module.loaded = true;
    const { exports } = module;
    const named = Object(exports) === exports ? exports : {};
    return { loader: 'object', exports: { ...named, default: named.__esModule && 'default' in named ? named.default : exports, 'module.exports': exports } };
  }
  Bun.plugin({ name: 'ajaxtrace', setup: (/** @type {any} */ build) => build.onLoad({ filter }, load) });
}

module.exports = { hookBun };
