'use strict';
// Takes our frames out of Node's stack traces, and gives the others their columns as written.
// It acts before Node's formatter, `Error.prepareStackTrace` and source maps see them.

const { fileURLToPath } = require('node:url');
const { intercept } = require('../rewritten/callbacks.js');
const { isMarked, originalIndex, withoutProbes } = require('../rewritten/text.js');

/** In characters. V8 holds the same strings for as long as their scripts live. */
const MAX_KEPT = 64e6;
const LINE_END = /\r\n|[\n\r\u2028\u2029]/g;
/** V8 names an anonymous function after the variable that it passes through. */
const BORROWED_NAME = /^\$ajv\b\.?/;

/** @typedef {{code: string, starts?: Uint32Array, lineOffset: number, columnOffset: number}} Script */

/** @param {string} name A path or a URL. */
function pathOf(name) {
  try {
    return name.startsWith('file:') ? fileURLToPath(name) : name;
  } catch {
    return name;
  }
}

/** @param {Script} script @param {number | null} line @param {number | null} column */
function originalColumn(script, line, column) {
  if (!line || !column) return column;
  script.starts ??= Uint32Array.from([0, ...[...script.code.matchAll(LINE_END)].map((it) => it.index + it[0].length)]);
  const row = line - 1 - script.lineOffset;
  const before = 1 + (row === 0 ? script.columnOffset : 0);
  if (row < 0 || row >= script.starts.length) return column;
  return before + originalIndex(script.code.slice(script.starts[row], script.starts[row + 1]), column - before);
}

/** @param {any} site V8's. @param {Script} script */
function corrected(site, script) {
  const [line, column] = [site.getLineNumber(), site.getColumnNumber()];
  const name = site.getFunctionName();
  const isMisnamed = BORROWED_NAME.test(name ?? '');
  const ownName = isMisnamed ? name.replace(BORROWED_NAME, '') || null : name;
  const ownColumn = originalColumn(script, line, column);
  /** @type {Record<PropertyKey, unknown>} */
  const methods = {
    __proto__: null,
    getColumnNumber: () => ownColumn,
    getEnclosingColumnNumber: () => originalColumn(script, site.getEnclosingLineNumber(), site.getEnclosingColumnNumber()),
    getFunctionName: () => ownName,
    toString() {
      const text = `${site}`.replace(/\d+(?=\)?$)/, `${ownColumn}`);
      if (!isMisnamed) return text;
      if (ownName) return text.replace(name, () => ownName);
      // An anonymous function has only its place, unless it is a method or a constructor.
      const bare = text.match(/^(async )?\$ajv\.? \((.*)\)$/s);
      return bare ? `${bare[1] ?? ''}${bare[2]}` : text.replace(/\$ajv\.?( \[as (.*?)\])?/, (_, __, method) => method ?? '<anonymous>');
    },
  };
  return new Proxy(site, {
    get: (_, key) => methods[key] ?? (typeof site[key] === 'function' && key !== 'constructor' ? site[key].bind(site) : site[key]),
  });
}

/** @param {unknown} quote A place, its line of code, and a line that points into that. */
function quoteAsWritten(quote) {
  const [place, code, pointer, ...rest] = typeof quote === 'string' ? quote.split('\n') : [];
  if (pointer === undefined || !isMarked(code)) return quote;
  const [from, to] = [pointer.indexOf('^'), pointer.lastIndexOf('^') + 1].map((at) => originalIndex(code, at));
  const written = withoutProbes(code);
  const arrow = from < 0 ? '' : written.slice(0, from).replace(/[^\t]/g, ' ') + '^'.repeat(Math.max(1, to - from));
  return [place, written, arrow, ...rest].join('\n');
}

/** Node quotes the line of an uncaught error, and reads that quote once it has asked for the stack. @param {any} internals */
function correctQuotes(internals) {
  const { beforeInspector, afterInspector } = internals.require('internal/errors').fatalExceptionStackEnhancers;
  const key = internals.binding('util').privateSymbols?.arrow_message_private_symbol;
  if (!key) return;
  internals.binding('errors').setEnhanceStackForFatalException((/** @type {any} */ error) => {
    if (error[key]) error[key] = quoteAsWritten(error[key]);
    return beforeInspector(error);
  }, afterInspector);
}

class StackTraces {
  /** @type {Map<string, Script>} By path, the oldest first. */
  #scripts = new Map();
  #kept = 0;

  /** @param {string} path */
  #forget(path) {
    this.#kept -= this.#scripts.get(path)?.code.length ?? 0;
    this.#scripts.delete(path);
  }

  /** @param {string} name @param {string} code What V8 is given. @param {{lineOffset?: number, columnOffset?: number}} offsets */
  remember(name, code, { lineOffset = 0, columnOffset = 0 }) {
    const path = pathOf(name);
    this.#forget(path);
    if (!isMarked(code)) return;
    this.#scripts.set(path, { code, lineOffset, columnOffset });
    this.#kept += code.length;
    for (const oldest of this.#scripts.keys()) {
      if (this.#kept <= MAX_KEPT) break;
      this.#forget(oldest);
    }
  }

  /** @param {any[]} sites */
  #asWritten(sites) {
    try {
      return sites.filter((site) => site.getFileName() !== __filename).map((site) => {
        const script = this.#scripts.get(pathOf(site.getFileName() ?? ''));
        return script ? corrected(site, script) : site;
      });
    } catch {
      // The stack is nearly full, or the program has broken a built-in.
      return sites;
    }
  }

  /** @param {import('./internals.js').Internals} internals */
  correct(internals) {
    correctQuotes(internals);
    const errors = internals.require('internal/errors');
    const binding = internals.binding('errors');
    const install = binding.setPrepareStackTraceCallback;
    /** @param {Function} format */
    const installBehindUs = (format) => install((/** @type {unknown} */ realm, /** @type {unknown} */ error, /** @type {any[]} */ sites) =>
      format(realm, error, this.#asWritten(sites)));
    if (errors.prepareStackTraceCallback) return void installBehindUs(errors.prepareStackTraceCallback);
    // Early in Node 20, source maps put in a callback of their own.
    const follow = () => {
      const areOn = internals.require('internal/source_map/source_map_cache').getSourceMapsEnabled();
      installBehindUs((areOn ? internals.require('internal/source_map/prepare_stack_trace') : errors).prepareStackTrace);
    };
    follow();
    intercept(process, 'setSourceMapsEnabled', (set, self, args) => {
      Reflect.apply(set, self, args);
      follow();
    });
  }
}

module.exports = { StackTraces };
