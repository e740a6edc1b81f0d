'use strict';
// The workers of Bun and Deno, which do not inherit what their program preloads.

const threads = require('node:worker_threads');

/**
 * @param {any} owner
 * @param {(args: any[]) => any[]} change Gives the constructor's arguments.
 */
function onConstruct(owner, change) {
  owner.Worker = new Proxy(owner.Worker, {
    construct: (Worker, args, target) => Reflect.construct(Worker, change(args), target),
  });
}

/**
 * @param {string} runtime
 * @param {import('./session.js').Session} session
 * @param {import('../rewritten/recorder.js').Recorder} recorder
 * @param {string} entry
 */
function followWorkers(runtime, session, recorder, entry) {
  /** @param {string} name @param {string} reason @returns {(args: any[]) => any[]} */
  const skip = (name, reason) => (args) => {
    session.skip('unsupported', name, reason);
    return args;
  };
  if (runtime === 'deno') {
    const say = skip('workers', 'Deno takes no hooks before their own code');
    onConstruct(globalThis, say);
    // An import of `Worker` by name would not see a stand-in, but it calls its base.
    const base = { Worker: Object.getPrototypeOf(threads.Worker) };
    onConstruct(base, say);
    Object.setPrototypeOf(threads.Worker, base.Worker);
    return;
  }
  // Once any worker has used `process`, as those of `node:worker_threads` do, Bun runs no exit handlers.
  onConstruct(globalThis, skip('web workers', 'with the agent in one, Bun would run no exit handlers'));
  // So from then on any task may be the last, and each sends its calls as it ends.
  recorder.isExiting ||= !threads.isMainThread;
  onConstruct(threads, ([script, options]) => {
    recorder.isExiting = true;
    return [script, { ...options, preload: [entry, options?.preload ?? []].flat() }];
  });
}

module.exports = { followWorkers };
