'use strict';
// Tells a callback that traced code gave to a promise from one that a library did, which may be
// anybody's: a queue starts the next job where the one before has ended.

const { callSites } = require('./sites.js');

const { apply } = Reflect;
const { toString } = Function.prototype;
const settled = Promise.resolve();
const then = settled.then.bind(settled);

/** A turn counts as over after this many microtasks in which no library has added to a chain. */
const TIMEOUT = 8;
const MAX_REMEMBERED = 5000;

/** @param {string} text */
const hasProbes = (text) => text.includes('$ajt');

/** @param {unknown} listener */
function isTraced(listener) {
  return typeof listener === 'function' && hasProbes(apply(toString, listener, []));
}

/** @param {Function} callback @returns {number} By its first probe, or 0. */
function idOf(callback) {
  return Number(/__ajaxtrace\.[ea]\((\d+)/.exec(apply(toString, callback, []))?.[1] ?? 0);
}

/** Whether the code that called into this agent is a library's. @param {import('./sites.js').Bundles} bundles */
function isCalledByLibrary(bundles) {
  const [caller] = callSites(10);
  const file = caller?.getFileName() ?? 'node:';
  return file.startsWith('node:') || file.includes('/node_modules/') || bundles.packageAt(caller) !== '';
}

class Evidence {
  /** It stays the same only while the event loop has not turned. */
  turn = 0;
  #ticksLeft = 0;
  /** @type {Map<string, boolean>} By a traced function's text: whether a library gave it to a promise. */
  #isPassedOn = new Map();
  #bundles;

  /** @param {import('./sites.js').Bundles} bundles */
  constructor(bundles) {
    this.#bundles = bundles;
  }

  /**
   * @param {Function} callback It is being given to a promise.
   * @returns {'caller' | 'library'}
   */
  authorOf(callback) {
    const text = apply(toString, callback, []);
    if (!hasProbes(text)) return 'library';
    let isPassedOn = this.#isPassedOn.get(text);
    if (isPassedOn === undefined) {
      if (this.#isPassedOn.size === MAX_REMEMBERED) this.#isPassedOn.clear();
      this.#isPassedOn.set(text, (isPassedOn = isCalledByLibrary(this.#bundles)));
    }
    return isPassedOn ? 'library' : 'caller';
  }

  watchTurn() {
    if (this.#ticksLeft === 0) then(this.#tick);
    this.#ticksLeft = TIMEOUT;
    return this.turn;
  }

  #tick = () => {
    if (--this.#ticksLeft > 0) then(this.#tick);
    else this.turn++;
  };
}

module.exports = { Evidence, idOf, isTraced };
