'use strict';
// Runs inside a traced Node for as long as the lease socket is open, and then undoes itself.

const { readlinkSync } = require('node:fs');
const { connect } = require('node:net');
const { performance } = require('node:perf_hooks');
const { threadId } = require('node:worker_threads');
const { Mailbox } = require('./mailbox.js');
const { followNetwork } = require('./network.js');
const { Pins } = require('./pins.js');
const { Selection } = require('../shared/node-selection.js');
const { followTimings } = require('../integrations/timings.js');

/** Flags under which V8 copies its interpreter, and with it our probes' trap instructions. */
const COPIES_INTERPRETER = /--(interpreted.frames.native.stack|perf.basic.prof|perf.prof)\b/;

/** In bytes. ajaxtrace may be stopped, and the program goes on compiling. */
const MAX_UNSENT = 64 << 20;

/** @param {string} path Of the lease's socket. */
module.exports = function attach(path) {
  /** @type {(() => void)[]} */
  const undo = [];
  const lease = connect(path).setEncoding('utf8').unref();
  /** @param {import('../shared/messages.js').Message} message */
  const send = (message) => void lease.write(`${JSON.stringify(message)}\n`);
  /** @type {import('../integrations/requests.js').Host['skip']} */
  const skip = (code, name, reason) => send({ type: 'skipped', code, name, reason });

  /**
   * @template {unknown[]} Arguments
   * @param {(...args: Arguments) => void} step
   * @returns {(...args: Arguments) => void} The step, reporting its errors instead of throwing.
   */
  const guarded = (step) => (...args) => {
    try {
      step(...args);
    } catch (error) {
      send({ type: 'failed', cause: `its agent failed: ${error instanceof Error ? error.message : 'it threw'}` });
    }
  };

  lease.on('error', () => {});
  lease.on('close', () => undo.reverse().forEach((step) => guarded(step)()));

  /** @param {(command: any) => void} obey ajaxtrace waits for the answer before it says more. */
  function onCommand(obey, begun = '') {
    lease.once('data', guarded((/** @type {string} */ text) =>
      (text.endsWith('\n') ? obey(JSON.parse(begun + text)) : onCommand(obey, begun + text))));
  }

  // Nothing changes until then, in case ajaxtrace has already given up.
  onCommand((/** @type {{settings: import('../shared/messages.js').Settings}} */ { settings }) => {
    const flags = [...process.execArgv, process.env.NODE_OPTIONS].join(' ');
    const [copying] = flags.match(COPIES_INTERPRETER) ?? [];
    if (copying) return send({ type: 'failed', cause: `it was started with ${copying}, which copies V8's interpreter`, help: 'restart it without that flag' });

    const pins = new Pins();
    undo.push(() => pins.release());
    const marker = pins.compile('(function mark(mailbox) {})');
    const mailbox = new Mailbox(marker.value);
    const empty = pins.compile('(function empty() {})');
    const selection = new Selection(settings);

    /** @param {string} id @param {string} path @param {string} source */
    function trace(id, path, source) {
      if (mailbox.markTraced(Number(id))) send({ type: 'source', id: Number(id), path, source: source.toWellFormed() });
      else skip('limit', path, 'V8 has compiled over 8 million scripts');
    }
    let hasBackedUp = false;
    function isBackedUp() {
      if (lease.writableLength < MAX_UNSENT) return false;
      if (!hasBackedUp) skip('fell_behind', 'some scripts', 'over 64 MB of source was waiting to be read; choose fewer with --js-include');
      return (hasBackedUp = true);
    }
    pins.pinAll(guarded(({ scriptId, url }) => {
      const path = selection.pathIfSelected(url, true);
      if (path && !isBackedUp()) trace(scriptId, path, pins.pin(scriptId));
    }));
    send({ type: 'pinned', markerScript: Number(marker.scriptId), tid: ownTid(), threadId });

    // The probes are in place.
    onCommand(({ track }) => {
      const writers = mailbox.greet(track);
      const requests = followNetwork(mailbox, writers, settings.propagate, skip, undo);
      requests.integration('its new worker threads', 'node:worker_threads')
        .subscribe('worker_threads', ({ worker }) => isBackedUp() || send({ type: 'worker', threadId: worker.threadId }));
      followTimings(writers.notes, undo, guarded);
      trace(empty.scriptId, '', '');
      send({ type: 'probeCost', nanos: measure(empty.value) });
      send({ type: 'scripts', selected: [], hidden: selection.hidden });
      send({ type: 'ready', version: process.versions.node });
    });
  });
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
