'use strict';
// Recognises well-known libraries within a bundle, by their banners and by its comments.

const { banner, names } = require('../shared/libraries.json');
const { packageOf } = require('../shared/packages.js');
const { spanOf } = require('./offsets.js');

const BANNER = new RegExp(banner.replace('NAMES', names), 'gi');
/** Between a banner and the function that wraps its library. */
const MAX_PREAMBLE = 2000;

/** @typedef {{name: string, start: number, end: number}} Library Offsets in a source's text. */

/**
 * A library is the one statement after its banner: a function or two, and the brackets that call
 * them. Only the text between functions has to be read to find where that ends.
 * @param {string} text
 * @param {number} start
 * @param {Debugger.Script[]} functions In the order of the text.
 */
function endOfStatement(text, start, functions) {
  let end = start;
  let depth = 0;
  for (const script of functions) {
    const [from, to] = spanOf(script);
    if (from < end) continue;
    const between = text.slice(end, from).replace(/\/\*[^]*?\*\/|\/\/.*/g, '');
    if (between.length > MAX_PREAMBLE) break;
    for (const [mark] of between.matchAll(/[()]|[,;{}]|\n(?!\s*[(.])/g)) {
      if (mark === '(' || mark === ')') depth += mark === '(' ? 1 : -1;
      else if (depth <= 0 && end > start) return end;
    }
    end = to;
  }
  return end;
}

/**
 * @param {Debugger} debug
 * @param {Debugger.Source} source
 * @returns {Library[]}
 */
function librariesIn(debug, source) {
  const { text } = source;
  const banners = [...text.matchAll(BANNER)];
  if (banners.length === 0) return [];
  const functions = debug.findScripts({ source }).filter((script) => script.isFunction);
  functions.sort((a, b) => a.sourceStart - b.sourceStart);
  return banners.map(({ 1: name, index: start }) => ({ name, start, end: endOfStatement(text, start, functions) }));
}

/** By the comment that Rolldown or esbuild put before each file. @param {string} text @param {number} offset */
function packageAt(text, offset) {
  const start = ['\n//#region ', '\n// '].map((mark) => text.lastIndexOf(mark, offset)).find((at) => at >= 0) ?? offset;
  return packageOf(/ (\S*node_modules\S*)\n/.exec(text.slice(start, start + MAX_PREAMBLE))?.[1].replace(/^/, '/') ?? '');
}

module.exports = { librariesIn, packageAt };
