'use strict';
// The hooks on one of Node's libraries. All of them are in, or none is and ajaxtrace is told.

const { channel } = require('node:diagnostics_channel');
const { wrap } = require('./wrap.js');

class Integration {
  /** @type {(() => void)[]} */
  #undo = [];
  #onMisfit;
  /** Wrappers that the program has wrapped in turn outlive the rest, and must then do nothing. */
  isIn = true;

  /** @param {(cause: string) => void} onMisfit */
  constructor(onMisfit) {
    this.#onMisfit = onMisfit;
  }

  /**
   * @template {unknown[]} Arguments
   * @template Result
   * @param {(...args: Arguments) => Result} step
   * @returns {(...args: Arguments) => Result | undefined} The step, which takes the hooks out if it throws.
   */
  guarded(step) {
    return (...args) => {
      try {
        return this.isIn ? step(...args) : undefined;
      } catch (error) {
        this.remove();
        return void this.#onMisfit(error instanceof Error ? error.message : 'it threw');
      }
    };
  }

  /**
   * @param {any} object
   * @param {string} name
   * @param {(original: Function) => Function} makeWrapper
   */
  wrap(object, name, makeWrapper) {
    this.onRemoval(wrap(object, name, makeWrapper));
  }

  /** @param {string} name @param {(message: any) => void} listener */
  subscribe(name, listener) {
    // The undo holds the channel, which Node keeps only weakly.
    const source = channel(name);
    const guardedListener = this.guarded(listener);
    source.subscribe(guardedListener);
    this.onRemoval(() => source.unsubscribe(guardedListener));
  }

  /**
   * Hears a message once all others have, even those that subscribe later.
   * @param {string} name @param {(message: any) => void} listener
   */
  subscribeLast(name, listener) {
    const hear = this.guarded(listener);
    this.subscribe(name, () => {});
    this.wrap(channel(name), 'publish', (original) =>
      /** @this {unknown} @param {unknown} message */
      function publish(message) {
        original.call(this, message);
        hear(message);
      });
  }

  /** @param {() => void} step */
  onRemoval(step) {
    this.#undo.push(step);
  }

  remove() {
    this.isIn = false;
    this.#undo.splice(0).reverse().forEach((step) => step());
  }
}

module.exports = { Integration };
