'use strict';
// Gets the files that a program runs through `node:vm`, as jest and vitest do.

const { existsSync } = require('node:fs');
const vm = require('node:vm');
const { intercept } = require('../rewritten/callbacks.js');
const { hideProbes } = require('../rewritten/text.js');

const { apply, construct } = Reflect;
const CACHED = 'it is compiled with a code cache, which probes would spoil; turn that cache off';
const SEALED = 'it runs in a vm context without `process`, to which the recorder would be a way out';

/**
 * @param {import('./sources.js').Sources} sources
 * @param {import('./node.js').Rewrite} rewrite
 * @param {import('./stack-traces.js').StackTraces} traces
 */
function followVm(sources, rewrite, traces) {
  /** @type {WeakSet<object>} Those that have the recorder. */
  const contexts = new WeakSet();
  /** @type {WeakMap<object, {file: string, code: string, given: any[], plain?: object}>} Of each script that has probes. */
  const scripts = new WeakMap();

  /** @param {unknown} name @param {unknown} source @returns {name is string} */
  const isFile = (name, source) => typeof name === 'string' && typeof source === 'string'
    && /^(\/|file:)/.test(name) && sources.isSelected(name) && (name[0] !== '/' || existsSync(name));

  /** @param {any} context @param {string} file @returns {boolean} Whether probes will record in it. */
  function enter(context, file) {
    if (!context || typeof context !== 'object' || !vm.isContext(context) || contexts.has(context)) return true;
    if (!Object.hasOwn(context, 'process')) return sources.skip(file, SEALED), false;
    contexts.add(context);
    try {
      // A variable is no property of the context's global, and is far quicker to read than one.
      const give = vm.runInContext('let __ajaxtrace; (probes) => void (__ajaxtrace = probes)', context);
      give(Reflect.get(globalThis, '__ajaxtrace'));
      hideProbes(Object.getPrototypeOf(give));
    } catch {
      // It has been given a copy of our global already.
    }
    return true;
  }

  // Every `runIn…` function makes a `Script`, which hands its settings to this base in order.
  const Base = Object.getPrototypeOf(vm.Script);
  Object.setPrototypeOf(vm.Script, new Proxy(Base, {
    construct(_, args, target) {
      const [source, file, lineOffset, columnOffset, cachedData, producesCache] = args;
      if (!isFile(file, source)) return construct(Base, args, target);
      const given = [...args];
      if (cachedData || producesCache) sources.skip(file, CACHED);
      else args[0] = rewrite(file, source, { goal: 'script', lineOffset, columnOffset });
      const script = construct(Base, args, target);
      if (args[0] !== source) scripts.set(script, { file, code: args[0], given });
      return script;
    },
  }));
  /** @param {object} script @returns {object} The same as it was written. */
  function plain(script) {
    const known = scripts.get(script);
    return known ? (known.plain ??= construct(Base, known.given)) : script;
  }
  intercept(Base.prototype, 'runInContext', (run, script, args) => {
    const known = scripts.get(script);
    if (!known) return apply(run, script, args);
    const isTraced = enter(args[0], known.file);
    const [source, , lineOffset, columnOffset] = known.given;
    traces.remember(known.file, isTraced ? known.code : source, { lineOffset, columnOffset });
    return apply(run, isTraced ? script : plain(script), args);
  });
  intercept(Base.prototype, 'createCachedData', (create, script, args) => apply(create, plain(script), args));

  /** @param {any} source @param {unknown} file @param {any} options @param {unknown} context @param {'module' | 'unknown'} goal */
  function prepared(source, file, options, context, goal) {
    if (!isFile(file, source)) return source;
    const { cachedData, produceCachedData, lineOffset, columnOffset } = options;
    if (cachedData || produceCachedData) return sources.skip(file, CACHED), source;
    return enter(context, file) ? rewrite(file, source, { goal, lineOffset, columnOffset }) : source;
  }
  intercept(vm, 'compileFunction', (compile, self, args) => {
    const [source, , options] = args;
    args[0] = prepared(source, options?.filename, options, options?.parsingContext, 'unknown');
    return apply(compile, self, args);
  });
  if (!vm.SourceTextModule) return;
  vm.SourceTextModule = new Proxy(vm.SourceTextModule, {
    construct(Module, args, target) {
      const [source, options] = args;
      args[0] = prepared(source, options?.identifier, options, options?.context, 'module');
      return construct(Module, args, target);
    },
  });
}

module.exports = { followVm };
