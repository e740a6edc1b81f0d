'use strict';
// Tells a callback that traced code gave to a promise from one that a library did, which may be
// anybody's: a queue starts the next job where the one before has ended.

const { apply } = Reflect;
const { toString } = Function.prototype;
const settled = Promise.resolve();
const then = settled.then.bind(settled);

/** A turn counts as over after this many microtasks in which no library has added to a chain. */
const TIMEOUT = 8;
const MAX_REMEMBERED = 5000;
const AGENT = '/launch/bundle.cjs';

/** @param {string} text */
const hasProbes = (text) => text.includes('$ajt');

/** @param {unknown} listener */
function isTraced(listener) {
  return typeof listener === 'function' && hasProbes(apply(toString, listener, []));
}

/** Whether the code that called into this agent is a library's. It takes microseconds. */
function isCalledByLibrary() {
  const names = ['prepareStackTrace', 'stackTraceLimit'];
  const own = names.map((name) => Object.hasOwn(Error, name));
  const before = names.map((name) => Reflect.get(Error, name));
  try {
    Error.prepareStackTrace = (_, sites) => sites.map((site) => site.getFileName() ?? '');
    Error.stackTraceLimit = 10;
    const files = /** @type {string[]} */ (/** @type {unknown} */ (new Error().stack));
    const caller = files.find((file) => file.includes('/') && !file.endsWith(AGENT));
    return caller === undefined || caller.startsWith('node:') || caller.includes('/node_modules/');
  } catch {
    // The program has frozen `Error`.
    return true;
  } finally {
    names.forEach((name, at) => (own[at] ? Reflect.set(Error, name, before[at]) : Reflect.deleteProperty(Error, name)));
  }
}

class Evidence {
  /** It stays the same only while the event loop has not turned. */
  turn = 0;
  #ticksLeft = 0;
  /** @type {Map<string, boolean>} By a traced function's text: whether a library gave it to a promise. */
  #isPassedOn = new Map();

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
      this.#isPassedOn.set(text, (isPassedOn = isCalledByLibrary()));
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

module.exports = { Evidence, isTraced };
