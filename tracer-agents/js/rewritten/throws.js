'use strict';
// Tells the stack which exception a rewritten function ends by.

const { describe, nameOfClass } = require('../shared/values.js');

/** @typedef {import('../shared/stack.js').Exception} Exception */

class Throws {
  #stack;
  /** @type {WeakMap<any, Exception>} One that is thrown again keeps its line. */
  #known = new WeakMap();

  /** @param {import('../shared/stack.js').Stack} stack */
  constructor(stack) {
    this.#stack = stack;
  }

  /** @param {Exception | null} exception */
  #set(exception) {
    const { top } = this.#stack;
    if (top !== null && top.level === 0) top.exception = exception;
  }

  /** @param {unknown} thrown @param {number} site With 0, it has come from a `throw` that did not see it, or from none. */
  #identify(thrown, site) {
    const stack = this.#stack;
    let exception = this.#known.get(thrown);
    if (exception !== undefined) return exception;
    exception = { ...describe(thrown, stack.isValued()), site };
    const arrived = site === 0 ? (stack.top?.exception ?? stack.passing) : null;
    if (arrived?.name === exception.name) exception.site = arrived.site;
    if (Object(thrown) === thrown && exception.site !== 0) this.#known.set(thrown, exception);
    return exception;
  }

  /** @param {unknown} type @param {number} site */
  making(type, site) {
    this.#set({ name: typeof type === 'string' ? type : nameOfClass(type), site });
  }

  /** @param {unknown} thrown @param {number} site */
  throwing(thrown, site) {
    try {
      this.#set(this.#identify(thrown, site));
    } catch {
      // The stack is full, and the program's own exception must go on.
    }
  }

  /** @param {unknown} thrown */
  caught(thrown) {
    if (this.#stack.top?.exception ?? this.#stack.passing) this.throwing(thrown, 0);
    this.#set((this.#stack.passing = null));
  }
}

module.exports = { Throws };
