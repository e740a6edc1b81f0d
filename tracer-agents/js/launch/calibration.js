'use strict';
// Times the probes again once they are hot. At the start they are interpreted, and cost much more.

const { Tag } = require('../shared/protocol.js');
const { Records } = require('../shared/records.js');
const { Stack } = require('../shared/stack.js');

/** In halves of words, of which a call has four. */
const FIRST_DUE = 32_000;
const BACK_OFF = 4;
const ROUNDS = 50;
const CALLS = 500;

/** @param {() => number} now @returns {number} What a timed call costs, in nanoseconds. */
function measure(now) {
  const stack = new Stack(new Records({ track: 0, tid: 0 }, { now, send() {}, wake() {} }), false, null);
  const root = stack.enterTimed(0, Tag.ENTER);
  let best = Infinity;
  for (let round = 0; round < ROUNDS; round++) {
    const start = now();
    for (let call = 0; call < CALLS; call++) stack.leave(stack.enter(root, 1), Tag.RETURN);
    best = Math.min(best, now() - start);
  }
  return Math.round(best / CALLS);
}

class Calibration {
  #sent = 0;
  #due = FIRST_DUE;
  #least = Infinity;
  #now;
  #report;

  /** @param {() => number} now @param {(nanos: number) => void} report */
  constructor(now, report) {
    this.#now = now;
    this.#report = report;
  }

  /** @param {number} halves Of a batch. @returns {boolean} Whether it has just become due. */
  count(halves) {
    this.#sent += halves;
    return this.#sent >= this.#due && this.#sent - halves < this.#due;
  }

  /** Only while no call is running, as it takes some milliseconds. */
  runIfDue() {
    if (this.#sent < this.#due) return;
    this.#due = BACK_OFF * this.#sent;
    this.#least = Math.min(this.#least, measure(this.#now));
    this.#report(this.#least);
  }
}

module.exports = { Calibration };
