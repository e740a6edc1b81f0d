'use strict';
// The agent in a worker, in its debugger's scope. There are no Xray wrappers here.

const { Thread } = require('./thread.js');
const { observeTimings } = require('./timings.js');

/**
 * @param {import('./parent.js').Settings} settings
 * @param {{track: number, tid: number, clockOffset: number}} identity
 * @param {(message: object) => void} post
 * @returns {(command: string) => void}
 */
module.exports = function start(settings, identity, post) {
  /** @param {() => Debugger.Completion} run Code in the worker's realm, which our hooks ignore. */
  function quietly(run) {
    thread.isReading = true;
    try {
      return run()?.return;
    } finally {
      thread.isReading = false;
    }
  }
  /** @param {Debugger.Object} object @param {string} name */
  const read = (object, name) => quietly(() => object.getProperty(name));

  /** @type {Thread} */
  const thread = new Thread(settings, identity, {
    isWorker: true,
    send: (batch, halves) => post({ batch: Array.from(batch.subarray(0, halves)) }),
    report: (report) => post({ report }),
    wake: () => void setImmediate(() => thread.rest()),
    // A worker can be ended between any two tasks.
    afterRun: () => thread.records.flush(),
    read,
    readObject: read,
    baseUrl: (scope) => read(read(scope, 'location'), 'href'),
    observeTimings(scope) {
      const source = `(take => () => JSON.stringify(take()))((${observeTimings})(globalThis))`;
      const take = quietly(() => scope.executeInGlobal(source));
      return () => JSON.parse(quietly(() => take.call()));
    },
  }, null);
  thread.add(global);
  thread.objects?.census();

  return (command) => {
    if (command === 'census') return thread.objects?.census();
    thread.disconnect(global);
    thread.stop();
  };
};
