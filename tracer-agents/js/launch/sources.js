'use strict';
// Has ajaxtrace rewrite the sources that are selected, and names those that ran as they are.

const { noticeScript } = require('../integrations/modules.js');
const { Selection } = require('../shared/node-selection.js');

/** In characters. ajaxtrace would refuse a longer source, so none is copied to it. */
const MAX_SOURCE = 50e6;
const MAX_EVALUATED = 4e6;
const MAX_SEEN = 50_000;
const MAX_NAMED = 20;
const CODE = /\.[cm]?[jt]sx?$/;

/** @typedef {import('../shared/messages.js').Goal} Goal */
/** @typedef {Partial<import('../shared/messages.js').RewriteOptions> & {lineOffset?: number, columnOffset?: number}} Options */

class Sources {
  #session;
  #selection;
  #marksEvaluated;
  /** @type {Map<string, string>} Programs evaluate the same text again and again. */
  #evaluated = new Map();
  #evaluatedLength = 0;
  /** @type {Set<string>} The files that have been rewritten or named. */
  #seen = new Set();
  #named = 0;
  /** @type {string | undefined} Why nothing more is rewritten. */
  #stopped;
  /** @type {() => unknown[]} */
  #loaded = () => [];
  /** @type {((id: number, file: string) => void) | undefined} Hears of the first id in each file. */
  onRewritten;

  /**
   * @param {import('./session.js').Session} session
   * @param {import('../shared/messages.js').Settings} settings
   * @param {boolean} marksEvaluated
   */
  constructor(session, settings, marksEvaluated) {
    this.#session = session;
    this.#selection = new Selection(settings, noticeScript);
    this.#marksEvaluated = marksEvaluated;
  }

  /** @param {string} file @param {string} source @param {Options} options */
  #ask(file, source, options) {
    // It has passed through another of our hooks, or is the text of a traced function.
    if (source.includes('typeof __ajaxtrace')) return source;
    if (source.length > MAX_SOURCE || !source.isWellFormed()) {
      this.#session.skip('not_rewritten', file, source.length > MAX_SOURCE ? 'it is larger than 50 MB' : 'it has half of a surrogate pair');
      return source;
    }
    const [answer, code] = this.#session.ask({ type: 'rewrite', file, options }, source);
    if (answer?.firstId) this.onRewritten?.(answer.firstId, file);
    return code || source;
  }

  /** @param {string} url Or a path. @returns {string | undefined} Its name in the trace, if it is selected. */
  #fileOf(url) {
    // Any other scheme may hold a whole source, and a URL may hold secrets.
    if (!/^(\/|file:|https?:)/.test(url) || url.includes(__dirname)) return undefined;
    return this.#selection.pathIfSelected(url[0] === '/' ? url : url.replace(/[?#].*/s, '').replace(/\/\/[^/]*@/, '//'))?.toWellFormed();
  }

  /** @param {string} file @returns {boolean} Whether that is news. */
  #see(file) {
    return !this.#seen.has(file) && this.#seen.size < MAX_SEEN && Boolean(this.#seen.add(file));
  }

  /** @param {string} url Or a path. */
  isSelected(url) {
    return this.#fileOf(url) !== undefined;
  }

  /** Whether it is selected, or could be a bundle of what is. @param {string} url Or a path. */
  mayBeTraced(url) {
    return this.isSelected(url) || this.#selection.pathIfOwn(url) !== undefined;
  }

  /** @param {string} url Or a path. @param {string} source @param {Options} [options] */
  rewrite(url, source, options) {
    const asBundle = () => (source.includes('sourceMappingURL=') ? this.#selection.pathIfOwn(url) : undefined);
    const file = this.#stopped ? undefined : this.#fileOf(url) ?? asBundle();
    if (!file) return source;
    this.#see(file);
    const language = { hasTypes: /\.[cm]?tsx?$/.test(file), hasJsx: /\.[jt]sx$/.test(file) };
    return this.#ask(file, source, { ...language, goal: /\.m[jt]s$/.test(file) ? 'module' : 'unknown', ...options });
  }

  /** @param {string} source @param {Goal} goal */
  evaluated(source, goal) {
    const key = `${goal} ${source}`;
    let code = this.#evaluated.get(key);
    if (code === undefined) {
      code = this.#ask('(evaluated)', source, { goal, isMarked: this.#marksEvaluated });
      this.#evaluatedLength += key.length + code.length;
      this.#evaluated.set(key, code);
      if (this.#evaluatedLength > MAX_EVALUATED) {
        this.#evaluated.clear();
        this.#evaluatedLength = 0;
      }
    }
    return code;
  }

  /** Says that a file runs as it is, if it is selected. @param {string} url Or a path. @param {string} reason */
  skip(url, reason) {
    const file = this.#fileOf(url);
    if (!file || this.#stopped) return;
    this.#see(file);
    this.#session.skip('not_rewritten', ++this.#named > MAX_NAMED ? 'more scripts' : file, reason);
  }

  /** Leaves all later sources as they are. @param {string} reason @param {string} [what] */
  stop(reason, what = this.#seen.size > 0 ? 'the later scripts' : 'the scripts') {
    if (!this.#stopped) this.#session.skip('not_rewritten', `${what} (pid ${process.pid})`, reason);
    this.#stopped = reason;
  }

  /** @param {() => unknown[]} loaded Gives the files that the runtime says it has loaded. */
  compareWith(loaded) {
    this.#loaded = loaded;
  }

  /** Names what was loaded and never came by here. @returns {string[]} The files that were not selected. */
  finish() {
    const hidden = [...this.#selection.hidden];
    for (const path of this.#loaded()) {
      const file = typeof path === 'string' && CODE.test(path) && this.#fileOf(path);
      if (file && this.#see(file)) this.skip(file, 'it was loaded past the agent, by a loader or a plugin; run it without that');
    }
    return hidden;
  }
}

module.exports = { Sources };
