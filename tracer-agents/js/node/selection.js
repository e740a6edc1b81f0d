'use strict';
// Which scripts are the application's.

const { fileURLToPath } = require('node:url');
const { compileGlob } = require('../glob.js');

/** Node's own code, ours, WebAssembly, and what `eval` and `new Function` compile. */
const NEVER = /^(node:|ajaxtrace:|wasm:|\[\w+\]-wrapper$|$)/;
const MAX_REMEMBERED = 5000;

/** @param {string} url */
function pathOf(url) {
  try {
    return fileURLToPath(url);
  } catch {
    return url;
  }
}

class Selection {
  /** @param {string[]} include @param {string[]} exclude */
  constructor(include, exclude) {
    this.include = include.map((glob) => ({ glob, pattern: compileGlob(glob), matched: false }));
    this.exclude = exclude.map(compileGlob);
    /** @type {string[]} */
    this.leftOut = [];
  }

  /** @param {string} url */
  pathIfSelected(url) {
    if (NEVER.test(url)) return undefined;
    const path = pathOf(url);
    /** @param {RegExp} pattern */
    const matches = (pattern) => pattern.test(path) || pattern.test(url);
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
