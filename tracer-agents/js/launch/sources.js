'use strict';
// Has ajaxtrace rewrite the sources that are selected.

const { Selection } = require('../node/selection.js');

const MAX_EVALUATED = 1000;

/** @typedef {'module' | 'unknown' | 'eval' | 'body'} Goal */

class Sources {
  #session;
  #selection;
  /** @type {Map<string, string>} Programs evaluate the same text again and again. */
  #evaluated = new Map();

  /** @param {import('./session.js').Session} session @param {import('./session.js').Settings} settings */
  constructor(session, { include, exclude }) {
    this.#session = session;
    this.#selection = new Selection(include, exclude);
  }

  /**
   * @param {string} file @param {string} source @param {object} options
   * @returns {string}
   */
  #ask(file, source, options) {
    // It has passed through another of our hooks, or is the text of a traced function.
    if (source.includes('__ajaxtrace')) return source;
    if (!source.isWellFormed()) {
      this.#session.skipped(file, 'it has half of a surrogate pair');
      return source;
    }
    const [answer, code] = this.#session.ask({ type: 'rewrite', file, ...options }, source);
    return answer?.isRewritten && code ? code : source;
  }

  leftOut() {
    return this.#selection.leftOut.map((path) => path.toWellFormed());
  }

  /** @param {string} url Or a path. */
  isSelected(url) {
    return !url.includes(__dirname.slice(0, -'launch'.length)) && this.#selection.pathIfSelected(url) !== undefined;
  }

  /**
   * @param {string} url Or a path.
   * @param {string} source
   * @param {{goal?: Goal, isMain?: boolean, hasJsx?: boolean}} [options]
   */
  rewrite(url, source, options) {
    const file = this.isSelected(url) && this.#selection.pathIfSelected(url.replace(/^(file:.*?)[?#].*/, '$1'));
    if (!file || !/^(\/|https?:)/.test(file)) return source;
    const language = { hasTypes: /\.[cm]?tsx?$/.test(file), hasJsx: /\.[jt]sx$/.test(file) };
    return this.#ask(file, source, { ...language, goal: /\.m[jt]s$/.test(file) ? 'module' : 'unknown', ...options });
  }

  /** @param {string} source @param {Goal} goal */
  evaluated(source, goal) {
    const key = `${goal} ${source}`;
    let code = this.#evaluated.get(key);
    if (code === undefined) {
      if (this.#evaluated.size === MAX_EVALUATED) this.#evaluated.clear();
      this.#evaluated.set(key, (code = this.#ask('(evaluated)', source, { goal })));
    }
    return code;
  }
}

module.exports = { Sources };
