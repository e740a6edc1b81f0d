'use strict';
// Runs inside a thread of a traced Node for as long as its lease is open, and then undoes itself.

const { connect } = require('node:net');
const { threadId } = require('node:worker_threads');
const { install, load } = require('./addon.js');
const { Lease } = require('./lease.js');
const { followNetwork } = require('./network.js');
const { Pins } = require('./pins.js');
const { Scripts, expectedPause } = require('./scripts.js');
const { Selection } = require('../shared/node-selection.js');
const { ROLE_VALUED } = require('../shared/protocol.js');
const { noticeScript } = require('../integrations/modules.js');
const { followTimings } = require('../integrations/timings.js');

/** In milliseconds. */
const MAX_PAUSE = 250;

/**
 * @param {Lease} lease
 * @param {import('../shared/messages.js').Settings} settings
 * @returns {boolean} Whether this thread's functions are to be traced.
 */
function mayPin(lease, { mayPause }) {
  const millis = expectedPause();
  if (millis <= MAX_PAUSE) return true;
  const reason = `with a heap of this size, pinning them would stop it for about ${millis} ms; its requests are traced, and --js-pid traces its functions too`;
  if (mayPause) lease.send({ type: 'pause', millis });
  else lease.skip('busy', `the functions of node (pid ${process.pid})`, reason);
  return mayPause;
}

/**
 * @param {import('./addon.js').Addon} addon
 * @param {Lease} lease
 * @param {string} name Of the lease's socket.
 * @param {import('../shared/messages.js').Settings} settings
 */
function start(addon, lease, name, settings) {
  const { undo } = lease;
  const tracesFunctions = mayPin(lease, settings);
  const pins = new Pins();
  undo.push(() => pins.release());
  const { mailbox, probeCost } = install(addon, pins, name, settings, undo);
  const [scripts, selection] = [new Scripts(pins, addon, lease), new Selection(settings, noticeScript)];
  const pathIfOwn = (/** @type {string} */ url) => (tracesFunctions ? selection.pathIfOwn(url) : undefined);
  scripts.trace((url) => (tracesFunctions ? selection.pathIfSelected(url, true) : undefined), pathIfOwn, () => {
    const requests = followNetwork(mailbox, addon, settings, lease.skip, undo);
    requests.integration('its new worker threads', 'node:worker_threads')
      .subscribe('worker_threads', ({ worker }) => lease.isBackedUp() || lease.send({ type: 'worker', threadId: worker.threadId }));
    followTimings(mailbox.notes, undo, lease.guarded);
    addon.record();
    lease.send({ type: 'probeCost', nanos: probeCost });
    lease.send({ type: 'scripts', selected: [], hidden: selection.hidden });
    lease.send({ type: 'recording', threadId });
    lease.send({ type: 'ready', version: process.versions.node });
  });
  return scripts;
}

/**
 * @param {string} name Of the lease's socket.
 * @param {import('./addon.js').Whereabouts} library
 */
module.exports = function attach(name, library) {
  /** @type {import('./addon.js').Addon} */
  let addon;
  try {
    addon = load(library);
  } catch (error) {
    const failure = { type: 'failed', cause: `it cannot load the agent: ${error}`, help: 'launch it traced: ajaxtrace -- node …' };
    return void connect(name).on('error', () => {}).unref().resume().end(`${JSON.stringify(failure)}\n`);
  }
  const descriptor = addon.connect(name);
  if (descriptor < 0) return;
  /** @type {Scripts | undefined} */
  let scripts;
  // Nothing changes until the first command, in case ajaxtrace has already given up.
  const lease = new Lease(descriptor, (command) => {
    if (command.type === 'start') scripts = start(addon, lease, name, command.settings);
    else if (command.type === 'pin') scripts?.pin(command.script, command.pieces);
    else if (command.type === 'values') command.starts.forEach((at) => addon.assign(command.script, at, at, ROLE_VALUED));
  });
};
