'use strict';
// Ties a promise's callback to the call that asked for it, and to the reply that set it off.

const { toNanos } = require('../batch/clock.js');
const { bounded } = require('../batch/text.js');

const { apply } = Reflect;

/** @typedef {{token: number}} Reply The token may come later than the promise. */

/**
 * Stands in for a built-in function, with its name, its properties and its text.
 * @param {any} object
 * @param {string} name
 * @param {(original: Function, self: any, args: any[]) => unknown} call
 */
function intercept(object, name, call) {
  const original = object?.[name];
  if (typeof original === 'function') object[name] = new Proxy(original, { apply: call });
}

/**
 * @param {import('./recorder.js').Recorder} recorder
 * @returns {WeakMap<object, Reply>} The reply that each promise waits for, for `fetch` to add to.
 */
function followCallbacks(recorder) {
  /** @type {WeakMap<object, Reply>} */
  const replies = new WeakMap();

  /** @param {unknown} callback @param {number} cause @param {Reply | undefined} reply */
  function tied(callback, cause, reply) {
    if (typeof callback !== 'function') return callback;
    return (/** @type {unknown} */ value) => {
      recorder.cause = cause;
      recorder.reply = reply?.token ?? 0;
      try {
        return callback(value);
      } finally {
        recorder.cause = recorder.reply = 0;
      }
    };
  }

  intercept(Promise.prototype, 'then', (then, promise, args) => {
    const cause = recorder.current() || (recorder.isLive ? recorder.triggeringReply() : 0);
    if (cause === 0) return apply(then, promise, args);
    const reply = replies.get(promise);
    const derived = apply(then, promise, [tied(args[0], cause, reply), tied(args[1], cause, reply)]);
    if (reply !== undefined) replies.set(derived, reply);
    return derived;
  });
  return replies;
}

/**
 * Has `performance.mark` and `measure` report their entries.
 * @param {import('./recorder.js').Recorder} recorder
 */
function followMeasures(recorder) {
  const now = performance.now.bind(performance);
  const owner = Object.hasOwn(performance, 'mark') ? performance : Object.getPrototypeOf(performance);
  for (const method of ['mark', 'measure']) {
    intercept(owner, method, (original, self, args) => {
      const entry = apply(original, self, args);
      if (entry && recorder.isLive) {
        recorder.stack.unmute();
        const name = bounded(entry.name);
        recorder.note({ type: 'span', kind: 'measure', name, ago: toNanos(now() - entry.startTime), duration: toNanos(entry.duration) });
      }
      return entry;
    });
  }
}

module.exports = { followCallbacks, followMeasures, intercept };
