'use strict';
// Sets tracing up in one thread of a launched Node, Bun or Deno.

const { setTimeout } = require('node:timers');
const { isMainThread, parentPort } = require('node:worker_threads');
const { measureOffset } = require('../shared/clock.js');
const { BUFFER_BYTES, HEADER_BYTES } = require('../shared/protocol.js');
const { announcement } = require('../shared/records.js');
const { followMeasures } = require('../rewritten/callbacks.js');
const { Recorder, estimateProbeCost, install } = require('../rewritten/recorder.js');
const { Calibration } = require('./calibration.js');
const { findLaunch, removeFrom } = require('./environment.js');
const { Session } = require('./session.js');
const { Sources } = require('./sources.js');

/** @typedef {{sources: Sources}} Agent */
/** @typedef {import('./environment.js').Launch} Launch */

const FLUSH_MILLIS = 10;
const LEASE_CHECK_NANOS = 20e6;
const RUNTIME = 'Bun' in globalThis ? 'bun' : 'Deno' in globalThis ? 'deno' : 'node';

/** @param {Session} session @param {import('../shared/messages.js').Settings} settings @param {Sources} sources @param {() => number} now */
function record(session, settings, sources, now) {
  const { addon } = session;
  // The kernel reads it until the thread's last syscall, when the runtime has freed its own memory.
  const position = settings.syscalls ? new Uint32Array(addon.lastingMemory()) : null;
  if (position) addon.fire(announcement(settings.track, addon.addressOf(position)), HEADER_BYTES);
  const shared = addon.sharedMemory(BUFFER_BYTES);
  const buffer = shared && new Uint32Array(shared);
  if (buffer) session.tell({ type: 'buffer', track: settings.track, address: addon.addressOf(buffer) });
  const calibration = new Calibration(now, (nanos) => session.tell({ type: 'probeCost', nanos }));
  function leave() {
    session.tell({ type: 'scripts', selected: [], hidden: sources.finish() });
    session.tell({ type: 'stopped', outsideFlows: [] });
  }
  let checkedAt = 0;
  /** @param {number} halves Of the batch that has been sent. */
  function afterSending(halves) {
    if (calibration.count(halves)) setTimeout(() => calibration.runIfDue(), 0).unref();
    if (now() - checkedAt < LEASE_CHECK_NANOS) return;
    checkedAt = now();
    if (session.hasEnded()) recorder.stopSoon(() => {
      leave();
      session.hangUp();
    });
  }
  /** @type {Recorder} */
  const recorder = new Recorder({ ...settings, tid: addon.tid(), buffer }, {
    now,
    send(batch, halves) {
      addon.fire(batch, 4 * halves);
      try {
        afterSending(halves);
      } catch {
        // The stack is full. The batch has gone, and must not be sent again.
      }
    },
    report: (message) => session.tell(message),
    later: (work) => void setTimeout(work, FLUSH_MILLIS).unref(),
    rewrite: (source, goal) => sources.evaluated(source, goal),
  }, position);

  process.on('exit', () => {
    recorder.leaveOpen();
    recorder.isExiting = true;
    calibration.runIfDue();
    leave();
    if (addon.tid() !== process.pid) session.hangUp();
  });
  return recorder;
}

/** @param {Launch} launch @returns {Agent | undefined} */
function trace(launch) {
  const session = new Session(launch.lease);
  const read = performance.now.bind(performance);
  const offset = measureOffset(read, session.addon.monotonic);
  const now = () => read() * 1e6 + offset;
  const version = process.versions[RUNTIME];
  const isMain = session.addon.tid() === process.pid;
  const nanos = estimateProbeCost(now);
  const settings = session.ask({ type: 'hello', runtime: RUNTIME, version: String(version), isMain })[0]?.settings;
  if (!settings) return void session.hangUp();
  if (isMain) session.tell({ type: 'probeCost', nanos });

  try {
    const sources = new Sources(session, settings, RUNTIME !== 'bun');
    const recorder = record(session, settings, sources, now);
    install(recorder);
    session.unwatched = (work) => recorder.stack.unwatched(work);
    followMeasures(recorder);
    require('./network.js').followNetwork(RUNTIME, session, settings, recorder);
    if (RUNTIME === 'bun') require('./bun.js').hookBun(sources, recorder, launch.entry);
    else require('../rewritten/text.js').hideProbes(Function.prototype);
    if (RUNTIME === 'node') {
      require('./stack-size.js').enlargeStack(session.addon, launch);
      require('./node.js').hookNode(session, sources, launch);
      require('../integrations/timings.js').followCollections((note) => recorder.notes.span(note));
    } else {
      require('./workers.js').followWorkers(RUNTIME, session, recorder, launch.entry);
    }
    return { sources };
  } catch (error) {
    return void session.skip('agent_failed', `${RUNTIME} (pid ${process.pid})`, `the agent failed: ${error}`);
  }
}

/** @param {Launch} launch @returns {Agent | undefined} Nothing if this thread is not to be traced. */
function start(launch) {
  try {
    return '__ajaxtrace' in globalThis ? undefined : trace(launch);
  } catch {
    // The program must run whatever becomes of us. ajaxtrace notices that nobody called.
    return undefined;
  }
}

/** Starts it in a Node or a Bun, which has loaded `entry`. @param {string} entry */
function preload(entry) {
  // A thread with no port to its parent is one of module hooks.
  if (!isMainThread && !parentPort) return;
  const launch = findLaunch(entry);
  if (RUNTIME === 'node') removeFrom(process.env, launch);
  const flag = process.execArgv.indexOf(`--preload=${entry}`);
  if (flag >= 0) process.execArgv.splice(flag, 1);
  start(launch);
}

module.exports = { preload, start };
