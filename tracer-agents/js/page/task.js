'use strict';
// One task and the microtasks that follow from it.
//
// Nothing tells when those have run out. So a microtask of ours comes round among them, and ends the task
// once all has been quiet for a while. That may be too early, and is never too late.

const ROUNDS = 32;
const settled = Promise.resolve();
const then = settled.then.bind(settled);

class Task {
  #roundsLeft = 0;
  #round;

  /** @param {(isLast: boolean) => void} onRound */
  constructor(onRound) {
    this.#round = () => {
      if (--this.#roundsLeft > 0) then(this.#round);
      onRound(this.#roundsLeft === 0);
    };
  }

  /** Something has happened in it. */
  goOn() {
    if (this.#roundsLeft === 0) then(this.#round);
    this.#roundsLeft = ROUNDS;
  }
}

module.exports = { Task };
