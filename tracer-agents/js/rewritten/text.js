'use strict';
// Finds the probes in a source that was rewritten with marks, to show the program its own text.
// `tracer-user/src/rewrite/probes/mod.rs` writes the marks.

const OPEN = ' /*$aj*/';
const CLOSE = '/**/';
/** An arrow function may end within an insertion. A function that was renamed has a prefix. */
const INSERTION = / \/\*\$aj\*\/.*?(\/\*\*\/|$)|\$aj\d+\$/gs;

const { apply } = Reflect;
const { includes, replace } = String.prototype;

/** @param {string} text @returns {string} */
function withoutProbes(text) {
  return apply(includes, text, [OPEN]) ? apply(replace, text, [INSERTION, '']) : text;
}

/** @param {string} line Of rewritten text. @param {number} index @returns {number} The index before rewriting. */
function originalIndex(line, index) {
  let inserted = 0;
  for (const { 0: text, index: start } of line.matchAll(INSERTION)) {
    if (start >= index) break;
    inserted += Math.min(text.length, index - start);
  }
  return index - inserted;
}

/** @param {string} text */
function isMarked(text) {
  return text.includes(OPEN) && text.includes(CLOSE);
}

/** @type {WeakMap<object, Function>} The built-in that each of our `toString`s stands in for. */
const builtIns = new WeakMap();

/**
 * Has a realm's `Function.prototype.toString` leave the probes out.
 * @param {Function} prototype That realm's `Function.prototype`.
 */
function hideProbes(prototype) {
  const original = prototype.toString;
  const standIn = new Proxy(original, {
    apply: (_, self, args) => withoutProbes(apply(original, builtIns.get(self) ?? self, args)),
  });
  builtIns.set(standIn, original);
  Reflect.set(prototype, 'toString', standIn);
}

module.exports = { hideProbes, isMarked, originalIndex, withoutProbes };
