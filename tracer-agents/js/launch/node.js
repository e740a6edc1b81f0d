'use strict';
// Gets sources just before Node compiles them, when every loader and lexer has read them.

const Module = /** @type {any} */ (require('node:module'));
const { intercept } = require('../rewritten/callbacks.js');
const { followBrowsers } = require('./browsers.js');
const { followChildren } = require('./children.js');
const { findInternals } = require('./internals.js');
const { StackTraces } = require('./stack-traces.js');
const { followVm } = require('./vm.js');

/** @typedef {import('./sources.js').Sources} Sources */
/** @typedef {(name: string, source: string, options: import('./sources.js').Options) => string} Rewrite */

const { apply } = Reflect;
const COVERAGE = 'V8 is measuring coverage, which probes would falsify; run it without coverage';

/** @param {Rewrite} rewrite */
function hookCommonJs(rewrite) {
  // Node's transform of types prints the text anew, so that marks would not stay in place.
  const keepsText = /** @type {any} */ (process.features).typescript !== 'transform';
  intercept(Module.prototype, '_compile', (compile, module, args) => {
    const [source, path, format] = args;
    if (typeof source === 'string' && typeof path === 'string') {
      const hasTypes = String(format).endsWith('typescript');
      const goal = String(format).startsWith('module') ? 'module' : 'unknown';
      args[0] = rewrite(path, source, { goal, hasTypes, isMarked: keepsText || !hasTypes });
    }
    return apply(compile, module, args);
  });
}

/** @param {import('./internals.js').Internals} internals @param {Sources} sources @param {Rewrite} rewrite */
function hookTranslators(internals, sources, rewrite) {
  const { translators } = internals.require('internal/modules/esm/translators');
  for (const format of ['module', 'commonjs', 'require-commonjs']) {
    const translate = translators.get(format);
    if (!translate) continue;
    /** @this {unknown} @param {any[]} args A URL, and then the source or, in later releases, an object that has it. */
    const hook = function (...args) {
      const [url, given] = args;
      const context = Object(given) === given && 'source' in given ? given : undefined;
      const source = context ? context.source : given;
      // CommonJS goes on to `_compile`, unless a hook of the program's has supplied it.
      const comesLater = format !== 'module' && (context?.isSourceLoadedSynchronously || context?.shouldBeReloadedByCJSLoader);
      const isText = typeof source === 'string' || ArrayBuffer.isView(source) || source instanceof ArrayBuffer;
      if (isText && !comesLater && sources.mayBeTraced(url)) {
        const text = typeof source === 'string' ? source : new TextDecoder().decode(/** @type {ArrayBuffer} */ (source));
        const code = rewrite(url, text, format === 'module' ? { goal: 'module' } : { isLexed: true });
        if (context) context.source = code;
        else args[1] = code;
      }
      return apply(translate, this, args);
    };
    translators.set(format, hook);
  }
}

/**
 * @param {import('./session.js').Session} session
 * @param {Sources} sources
 * @param {import('./environment.js').Launch} launch
 */
function hookNode(session, sources, launch) {
  const traces = new StackTraces();
  /** @type {Rewrite} */
  const rewrite = (name, source, options) => {
    const code = sources.rewrite(name, source, { hasTypes: false, hasJsx: false, isMarked: true, ...options });
    traces.remember(name, code, options);
    return code;
  };
  if (process.env.NODE_V8_COVERAGE) sources.stop(COVERAGE);
  hookCommonJs(rewrite);
  followVm(sources, rewrite, traces);
  sources.compareWith(() => Object.values(Module._cache).filter((it) => it?.loaded).map((it) => it.filename));
  /** @type {import('./internals.js').Internals | undefined} */
  let internals;
  try {
    internals = findInternals();
    hookTranslators(internals, sources, rewrite);
    traces.correct(internals);
    intercept(require('node:inspector').Session.prototype, 'post', (post, self, args) => {
      if (args[0] === 'Profiler.startPreciseCoverage') sources.stop(COVERAGE);
      return apply(post, self, args);
    });
  } catch (error) {
    const reason = `this build of Node hides its loader (${error}); use a release from 20 to 26 that has the inspector`;
    // Node's test runner has no inspector, and leaves the tests to its children.
    if (!process.execArgv.includes('--test')) session.skip('unknown_release', `the ES modules of pid ${process.pid}`, reason);
  }
  followChildren(session, launch, internals);
  followBrowsers(session, launch.lease);
}

module.exports = { hookNode };
