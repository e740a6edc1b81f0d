'use strict';
// Does long work a little at a time, between turns of the event loop.

const { performance } = require('node:perf_hooks');
const { clearTimeout, setTimeout } = require('node:timers');

/** A slice lasts as long as the program's last turn did, within these milliseconds. */
const SHORTEST = 15;
const LONGEST = 60;

class Slices {
  /** @type {(() => void)[]} */
  #steps = [];
  #next = 0;
  /** @type {NodeJS.Timeout | undefined} */
  #timer;
  #pausedAt = 0;
  #isResting = false;
  #run;

  /** @param {import('../integrations/requests.js').Guard} guarded */
  constructor(guarded) {
    this.#run = guarded(() => this.#slice());
  }

  get #isIdle() {
    return this.#next === this.#steps.length;
  }

  /** @param {() => void} step */
  add(step) {
    this.#steps.push(step);
    if (this.#timer) return;
    this.#pausedAt = performance.now();
    this.#timer = setTimeout(this.#run, 1).unref();
  }

  /** @param {() => void} step Takes the place of the running one, and has the next slice to itself. */
  alone(step) {
    this.#isResting = true;
    this.#steps[--this.#next] = () => {
      this.#isResting = true;
      step();
    };
  }

  #slice() {
    const start = performance.now();
    const end = start + Math.min(Math.max(start - this.#pausedAt, SHORTEST), LONGEST);
    this.#isResting = false;
    while (!this.#isIdle && !this.#isResting && performance.now() < end) this.#steps[this.#next++]();
    this.#pausedAt = performance.now();
    if (this.#isIdle) this.cancel();
    else this.#timer = setTimeout(this.#run, 1).unref();
  }

  cancel() {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#steps = [];
    this.#next = 0;
  }
}

module.exports = { Slices };
