'use strict';

const { Thread } = require('./thread.js');
const { reading } = require('./windows.js');

const CALLS = 200;
const ROUNDS = 15;

/** @param {number} calls */
function callMany(calls) {
  const empty = () => {};
  for (let call = 0; call < calls; call++) empty();
}

/**
 * What tracing adds to a timed call, in nanoseconds. It is measured in a global of our own.
 * @param {import('./parent.js').Settings} settings
 */
function measureProbeCost(settings) {
  const ignore = () => {};
  const host = { ...reading, send: ignore, report: ignore, wake: ignore };
  const plain = { ...settings, include: [], replacesDefault: false, exclude: [], mute: false, objects: false };
  const thread = new Thread(plain, { track: 0, tid: 0, clockOffset: 0 }, host, null);
  const sandbox = Cu.Sandbox(null);
  const run = Cu.evalInSandbox(`(${callMany})`, sandbox, 'latest', 'data:', 1, false);
  thread.debug.addDebuggee(sandbox);
  let best = Infinity;
  for (let round = 0; round < ROUNDS; round++) {
    const start = ChromeUtils.now();
    run(CALLS);
    best = Math.min(best, ChromeUtils.now() - start);
  }
  thread.stop();
  return Math.round((best * 1e6) / CALLS);
}

module.exports = { measureProbeCost };
