'use strict';

/**
 * Replaces a method.
 * @param {any} object
 * @param {string} name
 * @param {(original: Function) => Function} makeWrapper
 * @returns {() => void} Puts it back.
 */
function wrap(object, name, makeWrapper) {
  if (typeof object?.[name] !== 'function') throw new Error(`it has no method ${name}`);
  const own = Object.getOwnPropertyDescriptor(object, name);
  const inherited = Object.getPrototypeOf(object);
  // An inherited method is looked up each time, as the program may replace it later.
  // `emit` is by far the hottest, and V8 finds a name that is written out much sooner.
  const original = own?.value ?? /** @this {unknown} @param {unknown[]} args */ function (...args) {
    return (name === 'emit' ? inherited.emit : inherited[name]).apply(this, args);
  };
  const value = makeWrapper(original);
  Object.defineProperty(object, name, { writable: true, configurable: true, ...own, value });
  return () => {
    // If the program has wrapped ours in turn, ours must stay.
    if (object[name] !== value) return;
    if (own) Reflect.defineProperty(object, name, own);
    else Reflect.deleteProperty(object, name);
  };
}

module.exports = { wrap };
