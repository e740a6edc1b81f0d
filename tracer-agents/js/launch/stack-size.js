'use strict';
// Probes make frames larger, so Node's stack is made larger too.

const { isMainThread, resourceLimits } = require('node:worker_threads');

/** The smallest frames grow to less than three times their size. */
const STACK_FACTOR = 4;
const DEFAULT_KB = 984;

/** @param {import('./session.js').Addon} addon @param {import('./environment.js').Launch} launch */
function enlargeStack(addon, { stackSizeMb }) {
  if (isMainThread) {
    const given = process.execArgv.join(' ').match(/.*--stack[-_]size[= ](\d+)/)?.[1];
    addon.enlargeStack(1024 * Number(given ?? DEFAULT_KB), STACK_FACTOR);
  } else if (stackSizeMb && resourceLimits) {
    // Its parent has enlarged it.
    resourceLimits.stackSizeMb = stackSizeMb;
  }
}

module.exports = { STACK_FACTOR, enlargeStack };
