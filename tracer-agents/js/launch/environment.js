'use strict';
// The variables that brought the agent in, which a Node's program does not get to see.

const { getEnvironmentData } = require('node:worker_threads');

/**
 * @typedef {object} Launch
 * @property {string} entry The file that each process is told to load.
 * @property {string} lease The name of ajaxtrace's socket.
 * @property {number} [stackSizeMb] What the program asked for, if this is a worker of Node's.
 */
/** @typedef {Record<string, string | undefined>} Variables */

const LEASE = 'AJAXTRACE_LEASE';
/** Under this name a thread leaves its launch for its workers. */
const SHARED = 'ajaxtrace';
const FLAGS = Object.entries({ NODE_OPTIONS: '--require=', BUN_OPTIONS: '--preload=' });

/** @param {string} entry @returns {Launch} */
function findLaunch(entry) {
  const inherited = /** @type {Launch | undefined} */ (getEnvironmentData(SHARED));
  return inherited ?? { entry, lease: process.env[LEASE] ?? '' };
}

/** Undoes `launch/command.rs`. @param {Variables} variables @param {Launch} launch */
function removeFrom(variables, { entry }) {
  delete variables[LEASE];
  for (const [name, flag] of FLAGS) {
    const [value, ours] = [variables[name], flag + entry];
    if (value === ours) delete variables[name];
    else if (value?.includes(ours)) variables[name] = value.replace(`${ours} `, '').replace(` ${ours}`, '');
  }
}

/** @param {Variables} variables @param {Launch} launch */
function addTo(variables, { entry, lease }) {
  variables[LEASE] = lease;
  for (const [name, flag] of FLAGS) {
    variables[name] = `${flag}${entry}${variables[name] === undefined ? '' : ` ${variables[name]}`}`;
  }
}

module.exports = { LEASE, SHARED, addTo, findLaunch, removeFrom };
