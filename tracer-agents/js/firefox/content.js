'use strict';
// The agent in a content process. It lasts until the parent process says stop.

const { measureProbeCost } = require('./calibration.js');
const { Channels } = require('./channels.js');
const { Inputs } = require('./inputs.js');
const { Layout } = require('./layout.js');
const { Probe } = require('./probe.js');
const { bounded } = require('../shared/text.js');
const { Thread } = require('./thread.js');
const { followWindows, reading, xray } = require('./windows.js');
const { Workers } = require('./workers.js');
const { timerFor, undoAll } = require('./xpcom.js');

const FLUSH_MILLIS = 10;
const CENSUS_MILLIS = 500;
/** A census stops the page, so it gets at most one part in this many of the time. */
const CENSUS_SHARE = 20;
const MAP_MILLIS = 3000;
const POLL_MICROS = 2000;
let waitsForMaps = true;

/**
 * Holds the page, without turning its event loop, until ajaxtrace has read a source map.
 * @param {() => import('../shared/messages.js').Part[] | undefined} ask
 * @param {Probe} probe
 * @param {(message: import('../shared/messages.js').Message) => void} report
 */
function awaitParts(ask, probe, report) {
  const deadline = ChromeUtils.now() + (waitsForMaps ? MAP_MILLIS : 0);
  let parts;
  while (!(parts = ask()) && ChromeUtils.now() < deadline) probe.sleep(POLL_MICROS);
  waitsForMaps = Boolean(parts);
  const reason = 'its source map was not read within 3 s, so they are traced as the application; reload the page';
  if (!parts) report({ type: 'skipped', code: 'busy', name: 'the hiding of the libraries in a bundle', reason });
  return parts;
}

/**
 * @param {import('./parent.js').Settings} settings
 * @param {(message: import('../shared/messages.js').Message) => void} report
 * @param {(id: number) => import('../shared/messages.js').Part[] | undefined} askForParts
 * @param {(() => void)[]} undo
 */
function trace(settings, report, askForParts, undo) {
  const { track } = settings;
  const probe = new Probe(settings.code.probe);
  undo.push(() => {
    probe.close();
    const name = `the calls of content process ${Services.appinfo.processID}`;
    if (probe.holdsRecords) report({ type: 'skipped', code: 'exited', name, reason: 'tracing ended before its probe was attached' });
  });
  if (settings.calibrates) report({ type: 'probeCost', nanos: measureProbeCost(settings) });

  const position = settings.syscalls ? new Uint32Array(1 << 16) : null;
  if (position) probe.watch(track, position);
  const identity = { track, tid: Services.appinfo.processID, clockOffset: probe.clockOffset };
  const restSoon = timerFor(() => thread.rest(), undo);
  /** @type {Thread} */
  const thread = new Thread(settings, identity, {
    ...reading,
    report,
    send: (batch, halves) => probe.send(batch, halves),
    wake: () => restSoon(FLUSH_MILLIS),
    loadOf: (global) => channels.loadOf(xray(global).document),
    inputOf: (global) => inputs.of(xray(global)),
    contextOf: (global, event) => inputs.of(xray(global))?.contextOf(xray(event)),
    beforeRun: () => inputs.beforeRun(),
    partsOf: (id) => awaitParts(() => askForParts(id), probe, report),
    layoutWatcher: (name, self) => layout.watcher(name, self),
  }, position);
  undo.push(() => thread.stop());
  const layout = new Layout(thread);
  /** @type {Inputs} */
  const inputs = new Inputs(thread, layout, (document) => channels.loadOf(document, true));
  /** @type {Channels} */
  const channels = new Channels(thread, settings.session, (window) => inputs.of(window)?.frames, undo);
  followWindows(thread, layout, inputs, undo);
  thread.debug.findSources().forEach((source) => thread.scripts.prepare(source));
  const workers = new Workers(settings, identity, probe, report, undo);

  const censusIn = timerFor(() => {
    const start = ChromeUtils.now();
    thread.objects?.census();
    workers.tellAll('census');
    censusIn(Math.max(CENSUS_MILLIS, CENSUS_SHARE * (ChromeUtils.now() - start)));
  }, undo);
  // The first finds what an earlier trace left.
  thread.objects?.census();
  if (settings.objects) censusIn(CENSUS_MILLIS);

  report({ type: 'probe', track, pid: identity.tid, descriptor: probe.descriptor });
  return { probe, workers };
}

/**
 * @param {import('./parent.js').Settings} settings
 * @param {Xpcom} parent
 */
module.exports = function start(settings, parent) {
  const { session, track } = settings;
  /** @type {(() => void)[]} */
  const undo = [];
  /** @param {import('../shared/messages.js').Message} message */
  const report = (message) => parent.sendAsyncMessage(session, message);
  const finish = () => {
    undoAll(undo);
    report({ type: 'gone', track, hasExited: false });
  };

  try {
    const askForParts = (/** @type {number} */ id) => parent.sendSyncMessage(`${session}-parts`, `${track} ${id}`)[0];
    const { probe, workers } = trace(settings, report, askForParts, undo);
    /** @param {{data: string}} command */
    const obey = ({ data }) => {
      if (data === 'stop') return workers.stop(finish);
      probe.open();
      if (probe.dropped > 0) report({ type: 'lost', count: probe.dropped });
      report({ type: 'live', track });
    };
    parent.addMessageListener(session, obey);
    undo.push(() => parent.removeMessageListener(session, obey));
  } catch (error) {
    report({ type: 'skipped', code: 'agent_failed', name: `content process ${Services.appinfo.processID}`, reason: bounded(String(error)) });
    finish();
  }
};
