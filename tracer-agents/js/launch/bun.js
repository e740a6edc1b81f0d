'use strict';
// Gets sources as Bun loads them.

const { readFileSync } = require('node:fs');
const Module = /** @type {any} */ (require('node:module'));
const { extname, join } = require('node:path');

const { Bun } = /** @type {any} */ (globalThis);
const APPLICATION = /^(?!.*\/node_modules\/).*\.[cm]?[jt]sx?$/;
const ANY = /\.[cm]?[jt]sx?$/;

const ONLY_COMMON_JS = /\b(module\s*[.[]|exports\s*[.[,)]|require\.main\b|typeof\s+(module|exports)\b)/;
const MOSTLY_COMMON_JS = /\brequire\b|(?<!\.)\bwith\s*\(|\b__(dir|file)name\b/;
/** A plugin is not told of an import's attributes, so they are looked for in the importer. */
const DATA_IMPORT = /["'](\.[^"'\n]+)["'][\s,{]*with[\s:]*\{\s*type\s*:\s*["'](text|json)["']/g;
const COMMENT = /#!.*|\/\/.*|\/\*[^]*?\*\//.source;
const PROSE = new RegExp(`"(\\\\.|[^"\\\\\n])*"|'(\\\\.|[^'\\\\\n])*'|\\\\.|${COMMENT}`, 'g');

/** @param {string} code */
function isFunctionBody(code) {
  try {
    return Boolean(new Function(code.replace(/^#!/, '//')));
  } catch {
    return false;
  }
}

/** As Bun decides it, by what the source uses. @param {string} path @param {string} source @param {string} loader */
function isCommonJs(path, source, loader) {
  if (/\.[cm][jt]s$/.test(path)) return /\.c.s$/.test(path);
  const transpiler = new Bun.Transpiler({ loader });
  try {
    const { exports, imports } = transpiler.scan(source);
    if (exports.length > 0 || imports.some((/** @type {any} */ it) => it.kind === 'import-statement')) return false;
  } catch {
    // Bun reports the syntax error itself.
    return false;
  }
  const code = source.replace(PROSE, (text) => (/^["']use strict["']$/.test(text) ? '"strict"' : ' '));
  if (ONLY_COMMON_JS.test(code)) return true;
  return (MOSTLY_COMMON_JS.test(code) || /^\s*"strict"/.test(code)) && isFunctionBody(loader === 'jsx' ? source : transpiler.transformSync(source));
}

/**
 * Bun is stricter with a plugin's code, and has an error of its own for what JavaScriptCore would refuse.
 * @param {string} path @param {string} contents @param {string} loader
 */
function checked(path, contents, loader) {
  try {
    new Bun.Transpiler({ loader }).scan(contents);
  } catch (/** @type {any} */ error) {
    const [{ message, position }] = error.errors ?? [error];
    throw new SyntaxError(`${message} (${path}:${position?.line})`, { cause: error });
  }
  return contents;
}

/** @param {import('./sources.js').Sources} sources @param {boolean} hasIncludes */
function hookBun(sources, hasIncludes) {
  /** @type {Map<string, string>} Of the files that are imported as data, whatever their names. */
  const dataTypes = new Map();
  /** @param {string} path */
  function read(path) {
    const loader = extname(path).slice(1).replace(/^[cm]/, '').replace(/^js$/, 'jsx');
    const source = readFileSync(path, 'utf8');
    for (const [, relative, type] of source.matchAll(DATA_IMPORT)) dataTypes.set(join(path, '..', relative), type);
    const isScript = isCommonJs(path, source, loader);
    const options = { hasJsx: loader.endsWith('x') };
    return { isScript, loader, rewrite: () => sources.rewrite(path, source, options) };
  }

  /** @type {Map<string, {exports: any}>} Those that have begun to run, and must not again. */
  const scripts = new Map();
  // A plugin's result is always taken for an ES module, so CommonJS goes through `require`.
  const filter = hasIncludes ? ANY : APPLICATION;
  for (const extension of ['.js', '.cjs', '.ts', '.cts']) {
    const original = Module._extensions[extension];
    Module._extensions[extension] = (/** @type {any} */ module, /** @type {string} */ path) => {
      const file = filter.test(path) ? read(path) : undefined;
      if (!file?.isScript) return original(module, path);
      const code = file.rewrite();
      scripts.set(path, module);
      return module._compile(file.loader === 'ts' ? new Bun.Transpiler({ loader: 'ts' }).transformSync(code) : code, path);
    };
  }
  /** @param {string} path */
  function run(path) {
    const module = new Module(path);
    Object.assign(module, { filename: path, paths: Module._nodeModulePaths(join(path, '..')) });
    require.cache[path] = module;
    Module._extensions[/\.c?ts$/.test(path) ? '.ts' : '.js'](module, path);
    module.loaded = true;
    return module;
  }
  /** @param {{path: string}} request */
  function load({ path }) {
    if (dataTypes.has(path)) {
      const text = readFileSync(path, 'utf8');
      return { loader: 'object', exports: { default: dataTypes.get(path) === 'json' ? JSON.parse(text) : text } };
    }
    const { isScript, loader, rewrite } = read(path);
    // What Bun took for CommonJS after all, it would wrap in a function and never run.
    if (!isScript) return { contents: checked(path, `${rewrite()}\nexport {};`, loader), loader };
    const { exports } = scripts.get(path) ?? run(path);
    const named = Object(exports) === exports ? exports : {};
    return { loader: 'object', exports: { ...named, default: named.__esModule && 'default' in named ? named.default : exports, 'module.exports': exports } };
  }
  Bun.plugin({ name: 'ajaxtrace', setup: (/** @type {any} */ build) => build.onLoad({ filter }, load) });
}

module.exports = { hookBun };
