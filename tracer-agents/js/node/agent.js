'use strict';
// Runs inside a traced Node for as long as the lease socket is open, and then undoes itself.
// On the lease go lines of JSON, which `runtime/node/message.rs` reads.

const { readlinkSync } = require('node:fs');
const { connect } = require('node:net');
const { performance } = require('node:perf_hooks');
const { threadId } = require('node:worker_threads');
const { Mailbox } = require('./mailbox.js');
const { followNetwork } = require('./network.js');
const { Pins } = require('./pins.js');
const { followPromises } = require('./promises.js');
const { Requests } = require('./requests.js');
const { Selection } = require('./selection.js');
const { followTimings } = require('./timings.js');

/**
 * @typedef {object} Settings
 * @property {string} lease The socket's path.
 * @property {string[]} include
 * @property {string[]} exclude
 * @property {string[]} propagate Origins.
 */

/** Flags under which V8 copies its interpreter, and with it our probes' trap instructions. */
const COPIES_INTERPRETER = /--(interpreted.frames.native.stack|perf.basic.prof|perf.prof)\b/;

/** In bytes. ajaxtrace may be stopped, and the program goes on compiling. */
const MAX_UNSENT = 64 << 20;

/** @param {Settings} settings */
module.exports = function attach(settings) {
  /** @type {(() => void)[]} */
  const undo = [];
  const lease = connect(settings.lease).unref();
  /** @param {object} message */
  const send = (message) => void lease.write(`${JSON.stringify(message)}\n`);
  /** @param {string} name @param {string} reason */
  const skipped = (name, reason) => send({ type: 'skipped', name, reason });

  /**
   * @template {unknown[]} Arguments
   * @param {(...args: Arguments) => void} step
   * @returns {(...args: Arguments) => void} The step, reporting its errors instead of throwing.
   */
  const guarded = (step) => (...args) => {
    try {
      step(...args);
    } catch (error) {
      send({ type: 'failed', cause: error instanceof Error ? error.message : 'it threw' });
    }
  };

  lease.on('error', () => {});
  lease.on('close', () => undo.reverse().forEach((step) => guarded(step)()));
  // Nothing changes until then, in case ajaxtrace has already given up.
  lease.once('connect', guarded(() => {
    const flags = [...process.execArgv, process.env.NODE_OPTIONS].join(' ');
    const [copying] = flags.match(COPIES_INTERPRETER) ?? [];
    if (copying) return send({ type: 'unfit', flag: copying });

    const pins = new Pins();
    undo.push(() => pins.release());
    const marker = pins.compile('(function mark(mailbox) {})');
    const mailbox = new Mailbox(marker.value);
    const empty = pins.compile('(function empty() {})');
    const selection = new Selection(settings.include, settings.exclude);

    /** @param {string} id @param {string} path @param {string} source */
    function trace(id, path, source) {
      if (mailbox.markTraced(Number(id))) send({ type: 'script', id: Number(id), path, source: source.toWellFormed() });
      else skipped(path, 'V8 has compiled over 8 million scripts');
    }
    let hasBackedUp = false;
    function isBackedUp() {
      if (lease.writableLength < MAX_UNSENT) return false;
      if (!hasBackedUp) skipped('some scripts', 'over 64 MB of source was waiting to be read; choose fewer with --js-include');
      return (hasBackedUp = true);
    }
    pins.pinAll(guarded(({ scriptId, url }) => {
      const path = selection.pathIfSelected(url, true);
      if (path && !isBackedUp()) trace(scriptId, path, pins.pin(scriptId));
    }));
    send({ type: 'pinned', markerScript: Number(marker.scriptId), tid: ownTid() });

    // The probes are in place.
    lease.once('data', guarded((/** @type {Buffer} */ thread) => {
      mailbox.greet(Number(thread));
      const promises = followPromises(mailbox, undo);
      const origins = new Set(settings.propagate.map((origin) => new URL(origin).origin));
      const requests = new Requests(mailbox, promises, (origin) => origins.has(origin), undo, skipped);
      followNetwork(requests);
      requests.integration('its new worker threads', 'node:worker_threads')
        .subscribe('worker_threads', ({ worker }) => isBackedUp() || send({ type: 'worker', threadId: worker.threadId }));
      followTimings(mailbox, undo, guarded);
      trace(empty.scriptId, '', '');
      const probeCostNs = measure(empty.value);
      send({ type: 'ready', version: process.versions.node, threadId, probeCostNs, ...selection.summary() });
    }));
  }));
};

/** Or 0, in a root that has no `/proc`. */
function ownTid() {
  try {
    return Number(readlinkSync('/proc/thread-self').split('/').at(-1));
  } catch {
    return 0;
  }
}

/**
 * What tracing adds to a call, in nanoseconds.
 * @param {() => void} empty A traced function.
 */
function measure(empty) {
  const calls = 20;
  let best = Infinity;
  for (let round = 0; round < 10; round++) {
    const start = performance.now();
    for (let call = 0; call < calls; call++) empty();
    best = Math.min(best, performance.now() - start);
  }
  return Math.round((best * 1e6) / calls);
}
