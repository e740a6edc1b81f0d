'use strict';
// Which code is the application's, and what its functions are called.

const { OPERAND_BITS } = require('../shared/protocol.js');
const { selector } = require('../shared/selection.js');
const { unmapped } = require('../shared/libraries.json');
const { isLibraryFile, isSharedChunk, packageOf } = require('../shared/packages.js');
const { librariesIn, packageAt } = require('./libraries.js');
const { spanOf } = require('./offsets.js');
const { bounded } = require('../shared/text.js');

/** Not the browser's own code, nor an extension's. */
const PAGE_URL = /^(https?|file|blob|data|javascript):|^about:(blank|srcdoc)/;
/** What a record has room for. */
const MAX_ID = 2 ** OPERAND_BITS - 1;
const NAME_WITHIN = 200;
/** A minified script of this length is taken for a bundle. */
const BUNDLE_LENGTH = 50_000;
const MINIFIED_LINE = 500;
/** How a function begins whose async body a compiler has made a generator of. `rewrite/functions.rs` has the forms. */
const ASYNC_HEAD = /^(\([^()]*\)|[\w$]+)\s*(=>\s*|\{\s*(var [\w$]+ ?= ?this;\s*)?return )[\w$.]+\((?<helper>(\w+|void 0), ?(null|(void 0|arguments)(, ?void 0)?), ?)?function ?\* ?$/;
const MAX_ASYNC_HEAD = 200;

/**
 * @typedef {object} ScriptInfo
 * @property {number} id 0 if it is hidden.
 * @property {boolean} isPlain A traced function that cannot suspend.
 * @property {boolean} maySuspend
 * @property {boolean} [hasValues]
 * @property {string} [library] The package, if it is hidden for being a library's.
 */

/** @param {Debugger.Frame} frame */
function nameOf({ callee, script, type }) {
  if (callee === null) return type === 'eval' ? '(eval)' : type === 'module' ? '(module)' : '(script)';
  // For `xhr.onload = function` the engine guesses `outer/xhr.onload`, and `outer/<` for an argument.
  const guess = script.displayName?.split('/').pop();
  return callee.name || (guess && !guess.endsWith('<') ? guess : '(anonymous)');
}

/** @param {string} url Those that hold their own code are named by their scheme alone. */
function fileOf(url) {
  return bounded(url.match(/^(data|javascript):/)?.[0] ?? url.replace(/#\S*/, '').replace(/^(https?:\/\/)[^/?]*@/, '$1'), 1000);
}

/**
 * The line and column of the last time that a name stands before a function's parameters.
 * @param {Debugger.Script} script @param {string} name
 * @returns {[number, number] | undefined}
 */
function placeOfName(script, name) {
  const [{ source, startLine, startColumn }, [sourceStart]] = [script, spanOf(script)];
  const before = source.text.slice(Math.max(0, sourceStart - NAME_WITHIN), sourceStart).split('\n').pop() ?? '';
  const word = [...before.matchAll(/[\w$#]+/g)].findLast(([found]) => found === name.split(/[ .]/).pop());
  return word && [startLine, Math.max(1, startColumn - (before.length - word.index))];
}

/** The engine gives that of the parameters, and a map has a mapping for the head. @param {Debugger.Frame} frame */
function columnOfHead({ callee, script }) {
  const [{ source, startColumn }, [sourceStart]] = [script, spanOf(script)];
  const before = source.text.slice(Math.max(0, sourceStart - NAME_WITHIN), sourceStart);
  const head = callee?.isArrowFunction ? '' : /(async )?(function\b ?\*? ?|[gs]et )?[\w$#]*$/.exec(before)?.[0];
  return Math.max(1, startColumn - (head?.length ?? 0));
}

/** @param {Debugger.Script} script @returns {Debugger.Script | undefined} The generator that was its async body. */
function asyncBodyOf(script) {
  const [{ text }, [start]] = [script.source, spanOf(script)];
  const head = text.slice(start, start + MAX_ASYNC_HEAD);
  const end = /function ?\* ?/.exec(head);
  const length = end ? end.index + end[0].length : 0;
  const form = end && !script.isAsyncFunction && ASYNC_HEAD.exec(head.slice(0, length));
  const body = form ? script.getChildScripts().find((child) => spanOf(child)[0] === start + length) : undefined;
  return form && body && (form.groups?.helper || text.startsWith(')()', spanOf(body)[1])) ? body : undefined;
}

/** @param {Debugger.Source} source @param {import('../shared/messages.js').Part[]} parts With their offsets in its text. */
function placed({ text }, parts) {
  let [line, start] = [1, 0];
  return parts.map((part) => {
    for (; line < part.line; line++) start = text.indexOf('\n', start) + 1 || text.length;
    return { ...part, offset: start + part.column - 1 };
  });
}

/** What globs match. Evaluated code is named as in `app.js line 3 > eval`. @param {string} url */
function pathOf(url) {
  return fileOf(url).split(' line ')[0].split(/[?;]/)[0];
}

class Scripts {
  #debug;
  #selects;
  /** The libraries within a script that is named are traced too. */
  #isNamed;
  #valued;
  #track;
  #report;
  #partsOf;
  /** Whether a script could hold a source that is asked for, though it is not asked for itself. */
  #mayHold;
  /** @type {Map<string, number>} The same function comes again with each page load. */
  #ids = new Map();
  /** @type {Map<string, boolean>} */
  #selected = new Map();
  /** @type {Map<string, number>} */
  #maps = new Map();

  /**
   * @param {Debugger} debug
   * @param {import('./parent.js').Settings} settings
   * @param {number} track
   * @param {(message: import('../shared/messages.js').Message) => void} report
   * @param {(map: number) => import('../shared/messages.js').Part[] | undefined} partsOf
   */
  constructor(debug, settings, track, report, partsOf) {
    this.#partsOf = partsOf;
    this.#mayHold = selector({ ...settings, replacesDefault: false }, isLibraryFile);
    this.#debug = debug;
    this.#selects = selector(settings, isLibraryFile);
    this.#isNamed = selector(settings, () => true);
    this.#valued = settings.values.map((it) => new RegExp(it));
    this.#track = track;
    this.#report = report;
  }

  /**
   * @param {Omit<import('../shared/messages.js').Named, 'id'> & {file?: string}} named
   * @returns {number} 0 if there are too many.
   */
  define(named) {
    const key = JSON.stringify(named);
    let id = this.#ids.get(key);
    if (id === undefined) {
      if (this.#ids.size === MAX_ID) return 0;
      this.#ids.set(key, (id = this.#ids.size + 1));
      this.#report({ type: 'functions', track: this.#track, file: named.file, functions: [{ id, ...named }] });
      if (id === MAX_ID) this.#report({ type: 'skipped', code: 'limit', name: 'further functions', reason: 'one thread has run over a million' });
    }
    return id;
  }

  /** @param {string | null} url */
  isSelected(url) {
    if (url === null || !PAGE_URL.test(url)) return false;
    const path = pathOf(url);
    let isSelected = this.#selected.get(path);
    if (isSelected === undefined) {
      isSelected = this.#selects(path);
      this.#selected.set(path, isSelected);
      this.#report({ type: 'scripts', selected: isSelected ? [path] : [], hidden: isSelected ? [] : [path] });
    }
    return isSelected;
  }

  /** @param {Debugger.Source} source The parent process fetches its map, and ajaxtrace applies that. */
  #mapOf(source) {
    if (source.map !== undefined) return source.map;
    const { sourceMapURL: url, text } = source;
    // One further up belongs to a part of a bundle.
    const at = url ? text.lastIndexOf(`=${url}`) : 0;
    if (!url || (at >= 0 && !/^\s*(\*\/\s*)?(\/\/.*\s*)*$/.test(text.slice(at + 1 + url.length)))) return (source.map = 0);
    const key = `${source.url} ${text.length}`;
    if (!this.#maps.has(key)) {
      this.#maps.set(key, this.#maps.size + 1);
      this.#report({ type: 'sourceMap', track: this.#track, id: this.#maps.size, script: fileOf(source.url ?? ''), url: url.toWellFormed() });
    }
    return (source.map = this.#maps.get(key));
  }

  /** @param {Debugger.Source} source Asks for its map, so that no click has to wait for that. */
  prepare(source) {
    if (this.isSelected(source.url)) this.#mapOf(source);
  }

  /** @param {Debugger.Frame} frame @returns {string | undefined} If it is hidden, its package or an empty name. */
  #hiddenAs(frame) {
    const { url, source, startColumn, isFunction } = frame.script;
    const [isSelected, path] = [this.isSelected(url), pathOf(url ?? '')];
    if (!isSelected && isSharedChunk(path)) return packageAt(source.text, spanOf(frame.script)[0]) || packageOf(path);
    if (!isSelected && !(isFunction && PAGE_URL.test(url ?? '') && this.#mayHold(path))) return packageOf(path);
    if (!isFunction) return undefined;
    const [sourceStart, sourceEnd] = spanOf(frame.script);
    source.parts ??= placed(source, (this.#mapOf(source) && this.#partsOf(/** @type {number} */ (source.map))) || []);
    if (source.parts.length > 0) {
      const [first, last] = [sourceStart - startColumn + columnOfHead(frame), sourceEnd - 1].map((at) => source.parts?.findLast(({ offset }) => offset <= at));
      if (!first?.isTraced && (first?.library || !last?.isTraced)) return first?.library ?? '';
      // The map of scripts that were joined may name none of them, as Angular's does.
      if (!isSelected || source.parts.some(({ library }) => library)) return undefined;
    }
    if (!isSelected || this.#isNamed(path)) return isSelected ? undefined : '';
    if (source.libraries === undefined) {
      source.libraries = librariesIn(this.#debug, source);
      for (const { name } of source.libraries) {
        this.#report({ type: 'scripts', selected: [], hidden: [`${name} in ${path.split('/').pop()}`] });
      }
      if (source.libraries.length === 0 && !source.map) this.#sayIfMinified(source, path);
    }
    return source.libraries.find(({ start, end }) => start <= sourceStart && sourceStart < end)?.name;
  }

  /** As `rewrite/rewriter.rs` does. @param {Debugger.Source} source @param {string} path */
  #sayIfMinified({ text }, path) {
    if (text.length < BUNDLE_LENGTH || text.length / text.trimEnd().split('\n').length < MINIFIED_LINE) return;
    this.#report({ type: 'skipped', code: 'no_names', name: `the names in ${path}`, reason: unmapped });
  }

  /** @param {Debugger.Frame} frame */
  #idOf(frame) {
    const [{ script }, name] = [frame, nameOf(frame)];
    const { url, isFunction } = script;
    return this.define({
      kind: isFunction ? 'js' : 'script',
      name: bounded(name),
      file: fileOf(url ?? ''),
      // A handler that was added as markup has no line.
      line: script.startLine || undefined,
      column: script.startColumn,
      ...(isFunction && this.#mapOf(script.source) ? { map: script.source.map, column: columnOfHead(frame), nameAt: placeOfName(script, name) } : {}),
    });
  }

  /** @param {Debugger.Frame} frame @returns {number} An id for the line that it is at. */
  siteOf({ script, offset }) {
    const { lineNumber: line, columnNumber: column } = script.getOffsetMetadata(offset);
    return this.define({ kind: 'native', name: 'throw', file: fileOf(script.url ?? ''), line, column, map: this.#mapOf(script.source) || undefined });
  }

  /**
   * @param {Debugger.Frame} frame The first of its script to run.
   * @returns {ScriptInfo}
   */
  describe(frame) {
    const { script } = frame;
    if (script.format !== 'js') return (script.info = { id: 0, isPlain: false, maySuspend: false });
    const maySuspend = script.isAsyncFunction || script.isGeneratorFunction;
    const library = this.#hiddenAs(frame);
    let id = library === undefined ? this.#idOf(frame) : 0;
    const body = id !== 0 && script.isFunction ? asyncBodyOf(script) : undefined;
    const hasValues = id !== 0 && script.isFunction && this.#valued.some((it) => it.test(nameOf(frame)) || it.test(nameOf(frame).replace(/.*\./, '')));
    if (body) [body.info, id] = [{ id, isPlain: false, maySuspend: true }, 0];
    return (script.info = { id, isPlain: id !== 0 && script.isFunction && !maySuspend && !hasValues, maySuspend, hasValues, library });
  }
}

module.exports = { Scripts, fileOf };
