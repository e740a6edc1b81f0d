'use strict';
// Ties a promise's callback to the call that asked for it, and to the reply that set it off.

const { toNanos } = require('../shared/clock.js');
const { Kind } = require('../shared/protocol.js');
const { bounded } = require('../shared/text.js');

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
 * @param {import('./evidence.js').Evidence} evidence
 * @returns {WeakMap<object, Reply>} The reply that each promise waits for, for `fetch` to add to.
 */
function followCallbacks(recorder, evidence) {
  /** @type {WeakMap<object, Reply>} */
  const replies = new WeakMap();

  /** @param {unknown} callback @param {number} cause @param {Reply | undefined} reply */
  function tied(callback, cause, reply) {
    if (typeof callback !== 'function') return callback;
    const author = evidence.authorOf(callback);
    const { flow, turnovers } = recorder;
    const turn = author === 'library' && evidence.watchTurn();
    return (/** @type {unknown[]} */ ...args) => {
      if (author === 'caller') {
        recorder.cause = recorder.behind = cause;
        recorder.causeFlow = flow;
        recorder.reply = reply?.token ?? 0;
      } else if (turn === evidence.turn && turnovers === recorder.turnovers) {
        recorder.behind = cause;
      }
      try {
        return apply(callback, undefined, args);
      } finally {
        recorder.cause = recorder.reply = recorder.behind = 0;
      }
    };
  }

  /** @param {Function} method @param {any} promise @param {unknown[]} args */
  function follow(method, promise, args) {
    const cause = recorder.current();
    if (cause === 0) return apply(method, promise, args);
    const reply = replies.get(promise);
    const derived = apply(method, promise, args.map((callback) => tied(callback, cause, reply)));
    if (reply !== undefined) replies.set(derived, reply);
    return derived;
  }

  intercept(Promise.prototype, 'then', follow);
  // It gives `then` functions of the runtime's own, which hide the callback.
  intercept(Promise.prototype, 'finally', follow);
  return replies;
}

/**
 * Has `performance.mark` and `measure` report their entries.
 * @param {import('./recorder.js').Recorder} recorder
 * @param {() => boolean} [isHidden] Whether the code that makes one is left out, and its measure with it.
 */
function followMeasures(recorder, isHidden) {
  const now = performance.now.bind(performance);
  const owner = Object.hasOwn(performance, 'mark') ? performance : Object.getPrototypeOf(performance);
  for (const method of ['mark', 'measure']) {
    intercept(owner, method, (original, self, args) => {
      const entry = apply(original, self, args);
      if (entry && recorder.isLive && !isHidden?.()) {
        recorder.stack.unmute();
        const name = bounded(entry.name);
        recorder.notes.span({ kind: Kind.MEASURE, name, ago: toNanos(now() - entry.startTime), duration: toNanos(entry.duration) });
      }
      return entry;
    });
  }
}

module.exports = { followCallbacks, followMeasures, intercept };
