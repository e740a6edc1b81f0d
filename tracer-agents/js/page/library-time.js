'use strict';
// The time in which hidden code runs between traced calls.
//
// It has no probes, so a stretch counts for the package that calls the application next, and the last
// stretch for the package before it.

const { Kind } = require('../shared/protocol.js');

/** A shorter stretch waits for the next, as finding its package takes microseconds. */
const BRIEF_NANOS = 20e3;
const WORTH_A_LINE_NANOS = 100e3;
/** The same for code that calls nothing of the application's, and so has no package that we know. */
const WORTH_AN_UNNAMED_LINE_NANOS = 1e6;
const UNNAMED = '(libraries)';

/** @typedef {import('./turns.js').Context} Context */

class LibraryTime {
  /** @type {Context | undefined} */
  #context;
  /** When hidden code last got the thread. */
  #since = 0;
  /** What has no package yet. */
  #from = 0;
  #nanos = 0;
  #last = '';
  /** @type {Map<string, {from: number, to: number, busy: number}>} */
  #packages = new Map();
  /** @type {Map<number, string>} By the function that each called. */
  #callers = new Map();
  #turns;

  /** @param {import('./turns.js').Turns} turns */
  constructor(turns) {
    this.#turns = turns;
  }

  /** Hidden code may run from now on. */
  mark(time = this.#turns.now()) {
    this.#since = Math.max(this.#since, time);
  }

  /** @param {number} now */
  #gather(now) {
    if (this.#nanos === 0) this.#from = this.#since;
    this.#nanos += now - this.#since;
    this.#since = now;
  }

  /** @param {string} name */
  #give(name) {
    const sum = this.#packages.get(name) ?? { from: this.#from, to: 0, busy: 0 };
    sum.to = this.#since;
    sum.busy += this.#nanos;
    if (name !== '') this.#packages.set((this.#last = name), sum);
    this.#nanos = 0;
  }

  /**
   * A traced function begins, with no other beneath it.
   * @param {Context} context @param {number} id @param {() => string} findCaller Its package, if it has one.
   */
  calls(context, id, findCaller) {
    if (context !== this.#context) this.#report();
    this.#context = context;
    this.#gather(this.#turns.now());
    if (this.#nanos < BRIEF_NANOS && this.#last !== '') return;
    const name = this.#callers.get(id) ?? (this.#nanos < BRIEF_NANOS ? '' : findCaller());
    if (name !== '') this.#callers.set(id, name);
    this.#give(name);
  }

  /**
   * The hidden code has returned.
   * @param {Context} [context] Whose it was, even if it called nothing.
   * @param {() => string | undefined} [findOwn] Its package, or an empty name if it is a library's at all.
   */
  end(context, findOwn) {
    this.#gather(this.#turns.now());
    const isWorthIt = this.#context === undefined && this.#nanos >= WORTH_AN_UNNAMED_LINE_NANOS && context?.flow.first;
    const own = isWorthIt ? findOwn?.() : undefined;
    if (own !== undefined) this.#context = context;
    this.#give(own === undefined ? this.#last : own || UNNAMED);
    this.#report();
  }

  #report() {
    if (this.#context === undefined) return;
    for (const [name, { from, to, busy }] of this.#packages) {
      if (busy >= WORTH_A_LINE_NANOS) this.#turns.spent(this.#context, Kind.LIB, name, from, to, busy);
    }
    this.#packages.clear();
    this.#callers.clear();
    this.#context = undefined;
    this.#last = '';
  }
}

module.exports = { LibraryTime };
