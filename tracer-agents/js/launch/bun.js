'use strict';
// Gets sources as Bun loads them.
//
// The first plugin whose filter matches a file must supply it, and cannot hand it back. So each
// file gets a filter of its own, just before it is loaded, and only if it is known to load the same.
// That also puts the program's own plugins first.

const { readFileSync } = require('node:fs');
const Module = /** @type {any} */ (require('node:module'));
const { dirname, extname } = require('node:path');
const { isCommonJs } = require('./bun-syntax.js');

const { Bun } = /** @type {any} */ (globalThis);
const { cache } = Module.createRequire(__filename);
const CODE = /^\/.*\.[cm]?[jt]sx?$/s;
/** A plugin is not told of an import's attributes, so they are looked for in the importer. */
const WITH_ATTRIBUTES = /["']([^"'\n]+)["'][\s,{]*(?:with|assert)[\s:]*\{\s*["']?type\b/g;
const MODULE_SYNTAX = /^\s*(import|export)\b/m;
/** The rewriter ends a module with this too, unless its name says what it is. */
const AS_MODULE = '\nexport {};';

const WATCHED = 'Bun does not watch a file that a plugin supplies; run it without --hot or --watch';
const IMPORTED = 'Bun lets no plugin supply CommonJS to an import; require() it, or make it an ES module';
const SUPPLIED = 'a plugin of the program loads it';

/** @typedef {{source: string, loader: string}} File */

/** @param {string} key */
const withoutQuery = (key) => key.replace(/\?.*/s, '');

/** @param {File} file @returns {{kind: string, path: string}[]} */
function importsOf({ source, loader }) {
  try {
    return new Bun.Transpiler({ loader }).scan(source).imports;
  } catch {
    return [];
  }
}

class Loader {
  #sources;
  /** @type {Set<string>} The files whose imports are seen without `onResolve`. */
  #importers = new Set();
  /** @type {Set<string>} Those that have a filter. */
  #decided = new Set();
  /** @type {Set<string>} Those that have been rewritten, and that Bun has not asked us for. */
  #awaited = new Set();
  /** @type {Set<string | undefined>} Those that are imported as data. */
  #data = new Set();
  /** @type {Map<number, string>} By their first ids. */
  #files = new Map();
  #isResolving = false;
  #supplyEntry;

  /** @param {import('./sources.js').Sources} sources */
  constructor(sources) {
    this.#sources = sources;
    sources.onRewritten = (id, file) => this.#files.set(id, file);
    this.#supplyEntry = this.#decide(Bun.main, true) ?? undefined;
  }

  /** @param {string} path @returns {File | undefined} */
  #read(path) {
    if (!CODE.test(path) || !this.#sources.isSelected(path)) return undefined;
    const loader = extname(path).slice(1).replace(/^[cm]/, '').replace(/^js$/, 'jsx');
    try {
      return { source: readFileSync(path, 'utf8'), loader };
    } catch {
      // Bun reports it.
      return undefined;
    }
  }

  /** @param {string} path @param {File} file */
  #rewrite(path, { source, loader }) {
    this.#importers.add(path);
    return this.#sources.rewrite(path, source, { hasJsx: loader.endsWith('x'), isForBun: true });
  }

  /** @param {string} specifier @param {string} importer @returns {string | undefined} With any query. */
  #resolve(specifier, importer) {
    this.#isResolving = true;
    try {
      return Bun.resolveSync(specifier, importer[0] === '/' ? dirname(importer) : process.cwd());
    } catch {
      return undefined;
    } finally {
      this.#isResolving = false;
    }
  }

  /** @param {string} key @param {() => object} load */
  #supply(key, load) {
    this.#decided.add(key);
    const filter = new RegExp(`^${key.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')}$`);
    Bun.plugin({ name: 'ajaxtrace', setup: (/** @type {any} */ build) => build.onLoad({ filter }, load) });
  }

  /** @param {string} path @param {File} file @returns {string | undefined} */
  #moduleText(path, file) {
    // What Bun took for CommonJS after all, it would wrap in a function and never run.
    const contents = this.#rewrite(path, file) + AS_MODULE;
    try {
      new Bun.Transpiler({ loader: file.loader }).scan(contents);
      return contents;
    } catch {
      return undefined;
    }
  }

  /** @param {string} path @param {File} file */
  #expectImportsOf(path, { source, loader }) {
    const data = new Set([...source.matchAll(WITH_ATTRIBUTES)].map((match) => match[1]));
    for (const { kind, path: specifier } of importsOf({ source, loader })) {
      if (data.has(specifier)) this.#data.add(this.#resolve(specifier, path));
      else if (kind === 'import-statement') this.#decide(this.#resolve(specifier, path))?.();
    }
  }

  /** @param {string} key @param {string} path @param {File} file @param {string | undefined} contents */
  #supplyModule(key, path, file, contents) {
    this.#awaited.add(path);
    const { loader } = file;
    /** @type {{file: File, contents: string | undefined} | undefined} */
    let first = { file, contents };
    this.#supply(key, () => {
      // It is loaded again if the program has taken it out of the cache, and may have changed.
      const now = first?.file ?? { source: readFileSync(path, 'utf8'), loader };
      const text = first?.contents ?? this.#moduleText(path, now);
      first = undefined;
      this.#awaited.delete(path);
      this.#expectImportsOf(path, now);
      return { contents: text ?? now.source, loader };
    });
  }

  /**
   * Decides about a file that is about to be imported.
   * @param {string | undefined} key Its path and any query. @param {boolean} [isEntry]
   * @returns {(() => void) | void} Gives it its filter, if it is to have one.
   */
  #decide(key, isEntry) {
    if (key === undefined || this.#decided.has(key)) return;
    const path = withoutQuery(key);
    const file = this.#read(path);
    if (!file) return;
    if (isCommonJs(path, file.source, file.loader)) {
      if (!isEntry) return void (this.#importers.has(path) || this.#sources.skip(path, IMPORTED));
      const code = this.#scriptText(path, file);
      return code === undefined ? undefined : () => this.#supply(key, () => this.#run(path, code));
    }
    const contents = this.#moduleText(path, file);
    if (contents !== undefined) return () => this.#supplyModule(key, path, file, contents);
    this.#sources.skip(path, 'Bun cannot parse it, or not as an ES module');
  }

  /** Runs an entry that is CommonJS. @param {string} path @param {string} code */
  #run(path, code) {
    const module = (cache[path] = new Module(path));
    Object.assign(module, { filename: path, paths: Module._nodeModulePaths(dirname(path)) });
    module._compile(code, path);
    module.loaded = true;
    return { loader: 'object', exports: { default: module.exports } };
  }

  /** `_compile` takes no JSX, and has errors of its own. @param {string} path @param {File} file @returns {string | undefined} */
  #scriptText(path, { source, loader }) {
    const code = this.#rewrite(path, { source, loader: loader.slice(0, 2) });
    if (code === source) return undefined;
    return loader.startsWith('ts') ? new Bun.Transpiler({ loader: 'ts' }).transformSync(code) : code;
  }

  /** @param {any} module @param {string} path @param {Function} original */
  require(module, path, original) {
    const file = this.#read(path);
    if (file && isCommonJs(path, file.source, file.loader)) {
      const code = this.#scriptText(path, file);
      return code === undefined ? original(module, path) : module._compile(code, path);
    }
    const supply = this.#decide(path);
    if (!supply) return original(module, path);
    // Plugins have had their turn, so it is required afresh.
    supply();
    delete cache[path];
    module.exports = Module.createRequire(path)(path);
  }

  /**
   * Bun tells this of the entry, and of any import whose name has an extension. It may be in the
   * middle of a file, which any use of its transpiler would corrupt.
   * @param {string} specifier @param {string} importer
   */
  resolving(specifier, importer) {
    if (this.#isResolving || this.#importers.has(withoutQuery(importer))) return;
    const key = this.#resolve(specifier, importer);
    if (key === undefined || this.#decided.has(key)) return;
    if (key === Bun.main) return this.#supplyEntry?.();
    const path = withoutQuery(key);
    const file = this.#read(path);
    if (!file || !MODULE_SYNTAX.test(file.source)) return;
    const contents = this.#rewrite(path, file);
    const isModule = /\.m[jt]s$/.test(path) || contents.endsWith(AS_MODULE);
    if (isModule && contents !== file.source) this.#supplyModule(key, path, file, contents);
  }

  /** @param {string} entry Ours. @returns {string[]} The files that Bun has loaded as code. */
  loaded(entry) {
    const paths = Object.keys(cache).filter((path) => !this.#data.has(path) && path !== entry);
    for (const path of paths) if (this.#awaited.has(path)) this.#sources.skip(path, SUPPLIED);
    return paths;
  }

  /** Rewritten code is about to call `import()`. @param {unknown} specifier @param {number} id The first in its file. */
  importing(specifier, id) {
    const importer = this.#files.get(id);
    if (importer && typeof specifier === 'string') this.#decide(this.#resolve(specifier, importer))?.();
  }
}

/** @param {import('./sources.js').Sources} sources @param {import('../rewritten/recorder.js').Recorder} recorder @param {string} entry */
function hookBun(sources, recorder, entry) {
  if (process.execArgv.some((flag) => flag === '--hot' || flag === '--watch')) return sources.stop(WATCHED);
  // `bun test` runs no exit handlers, so nothing is kept for later.
  recorder.isExiting = readFileSync('/proc/self/cmdline', 'latin1').split('\0')[1] === 'test';
  const loader = new Loader(sources);
  recorder.onImport = (specifier, id) => loader.importing(specifier, id);
  // Bun has no loader of its own under some of these names.
  const { '.js': plain, '.ts': typed } = Module._extensions;
  for (const extension of ['.js', '.cjs', '.mjs', '.ts', '.cts', '.mts']) {
    const original = Module._extensions[extension] ?? (extension.endsWith('ts') ? typed : plain);
    Module._extensions[extension] = (/** @type {any} */ module, /** @type {string} */ path) => loader.require(module, path, original);
  }
  const resolving = (/** @type {any} */ { path, importer }) => loader.resolving(path, importer);
  Bun.plugin({ name: 'ajaxtrace', setup: (/** @type {any} */ build) => build.onResolve({ filter: /\.[cm]?[jt]sx?($|\?)/ }, resolving) });
  sources.compareWith(() => loader.loaded(entry));
}

module.exports = { hookBun };
