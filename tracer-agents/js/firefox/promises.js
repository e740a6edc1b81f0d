'use strict';
// Ties a promise's callback to the call that asked for it, and to the reply that set it off.
//
// The engine does not say which reaction it is running. But it runs them in the order in which they
// fell due, so a copy of its queue tells.

/**
 * @typedef {object} Reaction
 * @property {unknown} onFulfilled
 * @property {unknown} onRejected
 * @property {import('../page/turns.js').Context} context
 * @property {number | undefined} turnovers Of flows, so far, if its promise had settled already.
 * @property {boolean} getsValue
 * @typedef {Pick<Reaction, 'context' | 'turnovers' | 'getsValue'> & {handler: Debugger.Object, promise: Debugger.Object}} Due
 */

class Promises {
  /** @type {Due[]} */
  #due = [];
  #next = 0;
  /** @type {Debugger.Object | null} The promise whose `then` has yet to make its result. */
  #deriving = null;

  /**
   * @param {any} promise
   * @param {Reaction} reaction
   */
  react(promise, reaction) {
    // `catch` may go on to call `then`.
    if (!promise?.isPromise || promise === this.#deriving) return;
    this.#deriving = promise;
    if (promise.promiseState === 'pending') (promise.reactions ??= []).push(reaction);
    else this.#enqueue(promise, reaction);
  }

  /** @param {Debugger.Object} promise */
  created(promise) {
    if (this.#deriving !== null) promise.derivedFrom = this.#deriving;
    this.#deriving = null;
  }

  /**
   * @param {Debugger.Object} promise
   * @param {import('./requests.js').Request | undefined} reply The one that is being handled now.
   */
  settled(promise, reply) {
    const { fetch, derivedFrom, reactions } = promise;
    const request = fetch ?? derivedFrom?.request ?? reply;
    if (request !== undefined) promise.request = request;
    if (derivedFrom !== undefined) promise.derivedFrom = undefined;
    if (reactions === undefined) return;
    promise.reactions = undefined;
    for (const reaction of reactions) this.#enqueue(promise, reaction);
  }

  /** @param {Debugger.Object} promise @param {Reaction} reaction */
  #enqueue(promise, { onFulfilled, onRejected, context, turnovers, getsValue }) {
    let handler = /** @type {Debugger.Object} */ (promise.promiseState === 'fulfilled' ? onFulfilled : onRejected);
    for (; handler?.isBoundFunction; getsValue = false) handler = handler.boundTargetFunction;
    if (handler?.script) this.#due.push({ handler, context, turnovers, promise, getsValue });
  }

  /**
   * @param {Debugger.Frame} frame One that nothing called.
   * @returns {Due | undefined} The reaction that it is.
   */
  take(frame) {
    for (let at = this.#next; at < this.#due.length; at++) {
      const due = this.#due[at];
      if (due.handler !== frame.callee) continue;
      const { promise } = due;
      const value = promise.promiseState === 'fulfilled' ? promise.promiseValue : promise.promiseReason;
      // The same function may also have been waiting since before we came.
      if (due.getsValue && !Object.is(frame.arguments[0], value)) return undefined;
      this.#next = at + 1;
      if (this.#next === this.#due.length) this.forgetDue();
      return due;
    }
    return undefined;
  }

  /** Between tasks, when the engine's queue is empty. */
  forgetDue() {
    this.#due.length = this.#next = 0;
  }
}

module.exports = { Promises };
