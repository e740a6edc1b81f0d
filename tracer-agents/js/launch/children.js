'use strict';
// Passes the agent on to a Node's child processes and workers, unless loading it could kill them.

const { ChildProcess } = require('node:child_process');
const { basename } = require('node:path');
const threads = require('node:worker_threads');
const { intercept } = require('../rewritten/callbacks.js');
const confined = require('./confined.json');
const { LEASE, SHARED, addTo, removeFrom } = require('./environment.js');
const { STACK_FACTOR } = require('./stack-size.js');

/** @typedef {import('./environment.js').Launch} Launch */

const { apply, construct } = Reflect;
const CONFINED = new RegExp(Object.values(confined).join('|'));
const WORKER_STACK_MB = 4;

/** @param {any} options As Node gives them to libuv. @param {Launch} launch */
function passOn(options, launch) {
  const { file, args = [], envPairs, uid } = options ?? {};
  if (!Array.isArray(envPairs) || typeof file !== 'string') return;
  /** @type {import('./environment.js').Variables} */
  const variables = Object.fromEntries(envPairs.map((pair) => pair.split(/=(.*)/s, 2)));
  const own = Object.keys(process.env);
  // Only a Node hides the variables again, so no other program gets them in an environment that was made for it.
  const isNode = file === process.execPath || basename(file) === 'node';
  const inherits = 2 * own.filter((name) => name in variables).length > own.length;
  const isOtherUser = typeof uid === 'number' && uid !== process.geteuid?.();
  if (!(isNode || inherits) || isOtherUser || LEASE in variables) return;
  if (CONFINED.test([file, ...args, variables.NODE_OPTIONS].join(' '))) return;
  addTo(variables, launch);
  options.envPairs = Object.entries(variables).map((pair) => pair.join('='));
}

/** @param {import('./session.js').Session} session @param {Launch} launch */
function followThreads(session, launch) {
  /** @type {WeakSet<object>} The workers whose stacks were enlarged. */
  const enlarged = new WeakSet();
  const { Worker } = threads;
  threads.setEnvironmentData(SHARED, launch);
  threads.Worker = new Proxy(Worker, {
    construct(_, args, target) {
      const [script, options = {}] = args;
      const limits = options?.resourceLimits ?? {};
      const stackSizeMb = limits.stackSizeMb ?? WORKER_STACK_MB;
      if (session.hasEnded() || Object(options) !== options || !(stackSizeMb > 0)) return construct(Worker, args, target);
      const changed = { resourceLimits: { ...limits, stackSizeMb: STACK_FACTOR * stackSizeMb } };
      // A worker with variables or options of its own reads `NODE_OPTIONS` afresh.
      const hasOwn = options.env && typeof options.env === 'object';
      const variables = hasOwn ? Object.assign(changed, { env: { ...options.env } }).env : options.execArgv ? process.env : {};
      addTo(variables, launch);
      threads.setEnvironmentData(SHARED, { ...launch, stackSizeMb });
      try {
        const worker = construct(Worker, [script, Object.setPrototypeOf(changed, options)], target);
        enlarged.add(worker);
        return worker;
      } finally {
        threads.setEnvironmentData(SHARED, { ...launch, stackSizeMb: undefined });
        if (!hasOwn) removeFrom(variables, launch);
      }
    },
  });
  Object.defineProperty(Worker.prototype, 'constructor', { value: threads.Worker });
  const property = /** @type {PropertyDescriptor} */ (Object.getOwnPropertyDescriptor(Worker.prototype, 'resourceLimits'));
  intercept(property, 'get', (get, worker, args) => {
    const limits = apply(get, worker, args);
    return enlarged.has(worker) && limits.stackSizeMb ? { ...limits, stackSizeMb: limits.stackSizeMb / STACK_FACTOR } : limits;
  });
  Object.defineProperty(Worker.prototype, 'resourceLimits', property);
}

/** @param {import('./session.js').Session} session @param {Launch} launch @param {import('./internals.js').Internals} [internals] */
function followChildren(session, launch, internals) {
  const starters = [[ChildProcess.prototype, 'spawn'], [internals?.require('internal/child_process'), 'spawnSync']];
  for (const [owner, name] of starters) {
    intercept(owner, name, (spawn, self, args) => {
      if (!session.hasEnded()) passOn(args[0], launch);
      return apply(spawn, self, args);
    });
  }
  followThreads(session, launch);
}

module.exports = { followChildren };
