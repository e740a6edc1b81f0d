'use strict';
// Which code is the application's, and what its functions are called.

const { OPERAND_BITS } = require('../shared/protocol.js');
const { selector } = require('../shared/selection.js');
const { isLibraryFile, librariesIn } = require('./libraries.js');
const { bounded } = require('../shared/text.js');

/** Not the browser's own code, nor an extension's. */
const PAGE_URL = /^(https?|file|blob|data|javascript):|^about:(blank|srcdoc)/;
/** What a record has room for. */
const MAX_ID = 2 ** OPERAND_BITS - 1;
const NAME_WITHIN = 200;

/**
 * @typedef {object} ScriptInfo
 * @property {number} id 0 if it is hidden.
 * @property {boolean} isPlain A traced function that cannot suspend.
 * @property {boolean} maySuspend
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
function placeOfName({ source, sourceStart, startLine, startColumn }, name) {
  const before = source.text.slice(Math.max(0, sourceStart - NAME_WITHIN), sourceStart).split('\n').pop() ?? '';
  const word = [...before.matchAll(/[\w$#]+/g)].findLast(([found]) => found === name.split(/[ .]/).pop());
  return word && [startLine, startColumn - (before.length - word.index)];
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
  #track;
  #report;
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
   */
  constructor(debug, settings, track, report) {
    this.#debug = debug;
    this.#selects = selector(settings, isLibraryFile);
    this.#isNamed = selector(settings, () => true);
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
    if (!url || !text.trimEnd().endsWith(url)) return (source.map = 0);
    const key = `${source.url} ${text.length}`;
    if (!this.#maps.has(key)) {
      this.#maps.set(key, this.#maps.size + 1);
      this.#report({ type: 'sourceMap', track: this.#track, id: this.#maps.size, script: fileOf(source.url ?? ''), url: url.toWellFormed() });
    }
    return (source.map = this.#maps.get(key));
  }

  /** @param {Debugger.Script} script */
  #isInLibrary({ source, sourceStart, isFunction }) {
    if (!isFunction || this.#isNamed(pathOf(source.url ?? ''))) return false;
    if (source.libraries === undefined) {
      source.libraries = librariesIn(this.#debug, source);
      for (const { name } of source.libraries) {
        this.#report({ type: 'scripts', selected: [], hidden: [`${name} in ${fileOf(source.url ?? '').split(/[?;]/)[0].split('/').pop()}`] });
      }
    }
    return source.libraries.some(({ start, end }) => start <= sourceStart && sourceStart < end);
  }

  /**
   * @param {Debugger.Frame} frame The first of its script to run.
   * @returns {ScriptInfo}
   */
  describe(frame) {
    const { script } = frame;
    if (script.format !== 'js') return (script.info = { id: 0, isPlain: false, maySuspend: false });
    const { url, isFunction } = script;
    const name = nameOf(frame);
    const maySuspend = script.isAsyncFunction || script.isGeneratorFunction;
    const id = !this.isSelected(url) || this.#isInLibrary(script) ? 0 : this.define({
      kind: isFunction ? 'js' : 'script',
      name: bounded(name),
      file: fileOf(url ?? ''),
      // A handler that was added as markup has no line.
      line: script.startLine || undefined,
      column: script.startColumn,
      ...(isFunction && this.#mapOf(script.source) ? { map: script.source.map, nameAt: placeOfName(script, name) } : {}),
    });
    return (script.info = { id, isPlain: id !== 0 && isFunction && !maySuspend, maySuspend });
  }
}

module.exports = { Scripts, fileOf };
