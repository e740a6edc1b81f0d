'use strict';
// Which scripts are the application's.

const { fileURLToPath } = require('node:url');
const { compileGlob } = require('../glob.js');

/** Node's own code, ours, WebAssembly, and what `eval` and `new Function` compile. */
const NEVER = /^(node:|ajaxtrace:|wasm:|\[\w+\]-wrapper$|$)/;
/** Such a URL is a script's source, or leads to nothing that lasts. */
const INLINE = /^\s*(data|blob|javascript):/i;
const MAX_REMEMBERED = 5000;
const MAX_NAME = 1024;

/**
 * A `sourceURL` or a name given to `vm` can be any text. No source, password or query is left.
 * @param {string} url
 */
function nameOf(url) {
  const [, scheme] = INLINE.exec(url) ?? [];
  if (scheme) return `(${scheme.toLowerCase()}: URL)`;
  let name;
  try {
    name = fileURLToPath(url);
  } catch {
    name = url.replace(/^([a-z][\w+.-]*:\/\/)[^/]*@/i, '$1').replace(/(?<=.)[?#\n][^]*/, '');
  }
  return name.slice(0, MAX_NAME).toWellFormed();
}

class Selection {
  /** @param {string[]} include @param {string[]} exclude */
  constructor(include, exclude) {
    this.include = include.map((glob) => ({ glob, pattern: compileGlob(glob), matched: false }));
    this.exclude = exclude.map(compileGlob);
    /** @type {string[]} */
    this.leftOut = [];
  }

  /**
   * @param {string} url
   * @param {boolean} [takesInline] Whether a script that has no file can be traced.
   */
  pathIfSelected(url, takesInline) {
    const isInline = INLINE.test(url);
    if (NEVER.test(url) || (isInline && !takesInline)) return undefined;
    const path = nameOf(url);
    /** @param {RegExp} pattern */
    const matches = (pattern) => pattern.test(path) || (!isInline && pattern.test(url));
    const including = this.include.filter(({ pattern }) => matches(pattern));
    including.forEach((entry) => (entry.matched = true));
    const chosen = this.include.length ? including.length > 0 : !path.includes('/node_modules/');
    if (chosen && !this.exclude.some(matches)) return path;
    if (this.leftOut.length < MAX_REMEMBERED) this.leftOut.push(path);
    return undefined;
  }

  summary() {
    const unmatched = this.include.filter(({ matched }) => !matched).map(({ glob }) => glob);
    return { unmatched, leftOut: this.leftOut };
  }
}

module.exports = { Selection };
