'use strict';
// The agent in one page, frame or worker of Chromium. It runs before any of that one's own code.
// A renderer can call no native code, so its batches go over the DevTools protocol.

const { followMeasures, intercept } = require('../rewritten/callbacks.js');
const { estimateProbeCost, install } = require('../rewritten/recorder.js');
const { hideProbes } = require('../rewritten/text.js');
const { followPromises, followTimers } = require('./deferred.js');
const { followEvents } = require('./events.js');
const { PageRecorder } = require('./recorder.js');
const { followRequests } = require('./requests.js');
const { followWebSockets } = require('./websockets.js');

/**
 * @typedef {object} Settings
 * @property {string} binding The global function that sends a string to ajaxtrace.
 * @property {string} renewal The global that ajaxtrace calls twice a second.
 * @property {number} unixLessMonotonic In milliseconds.
 * @property {boolean} mute
 * @property {string} clockFlag What gives a page a fine clock.
 */

const FLUSH_MILLIS = 10;
const LEASE_MILLIS = 700;
const MAX_MISSED = 2;
/** Chromium holds ajaxtrace's messages back while a page waits for the next one. */
const MAX_MISSED_WHILE_LEAVING = 40;
const scope = /** @type {any} */ (globalThis);

/** @param {Settings} settings */
function clock({ unixLessMonotonic }) {
  const micros = scope.chrome?.benchmarking?.hiResTime.bind(scope.chrome.benchmarking);
  if (micros) return { now: () => micros() * 1e3, isCoarse: false };
  const read = performance.now.bind(performance);
  const origin = performance.timeOrigin - unixLessMonotonic;
  return { now: () => (origin + read()) * 1e6, isCoarse: true };
}

/**
 * ajaxtrace leaves a script alone if the page has its hash.
 * @param {(hashes: string) => void} report
 */
function followIntegrity(report) {
  for (const { prototype } of [scope.HTMLScriptElement, scope.HTMLLinkElement].filter(Boolean)) {
    const property = /** @type {any} */ (Object.getOwnPropertyDescriptor(prototype, 'integrity'));
    intercept(property, 'set', (set, element, args) => {
      Reflect.apply(set, element, args);
      report(element.integrity);
    });
    Object.defineProperty(prototype, 'integrity', property);
  }
  intercept(scope.Element?.prototype, 'setAttribute', (set, element, args) => {
    Reflect.apply(set, element, args);
    if (args[0] === 'integrity') report(element.getAttribute('integrity'));
  });
  for (const [owner, method] of [[scope.Document, 'write'], [scope.Document, 'writeln'], [scope.Range, 'createContextualFragment']]) {
    intercept(owner?.prototype, method, (parse, self, args) => {
      const html = args.filter((part) => typeof part === 'string').join('');
      if (html.includes('integrity')) report(html);
      return Reflect.apply(parse, self, args);
    });
  }
}

/** @param {Settings} settings */
function start(settings) {
  const send = scope[settings.binding];
  delete scope[settings.binding];
  if (!send || '__ajaxtrace' in scope) return;
  const { stringify } = JSON;
  const [later, repeat, stopRepeating] = [setTimeout.bind(scope), setInterval.bind(scope), clearInterval.bind(scope)];
  /** @param {import('../shared/messages.js').Message} message */
  const report = (message) => send(stringify(message));
  const { now, isCoarse } = clock(settings);
  const track = (crypto.getRandomValues(new Uint32Array(1))[0] >>> 1) + 1;

  const recorder = new PageRecorder({ track, tid: 0, mute: settings.mute }, {
    now,
    report,
    send: (batch, halves) => send(/** @type {any} */ (new Uint8Array(batch.buffer, 0, 4 * halves)).toBase64()),
    later: (work) => void later(work, FLUSH_MILLIS),
    rewrite(source) {
      report({ type: 'skipped', code: 'not_rewritten', name: 'evaluated code in Chromium', reason: 'a page cannot wait for it to be rewritten' });
      return source;
    },
  }, null);
  install(recorder);
  hideProbes(Function.prototype);
  // React's development build measures every render, and zone.js every patch.
  followMeasures(recorder, () => recorder.stack.top === null || recorder.bundles.findCaller(0, 1) !== '');
  report({ type: 'live', track });
  const [replyOf, messageOf] = [followRequests(recorder, report), followWebSockets(recorder)];
  followEvents(recorder, (event) => replyOf(event) ?? messageOf(event), () => report({ type: 'loaded' }));
  followPromises(recorder);
  followTimers(recorder);
  followIntegrity((hashes) => report({ type: 'integrity', hashes: hashes.toWellFormed() }));

  let spare = MAX_MISSED;
  const watch = repeat(() => {
    if (--spare >= 0) return;
    renew(false);
    report({ type: 'skipped', code: 'fell_behind', name: "the rest of a page's calls", reason: 'it heard nothing from ajaxtrace for so long that it gave up; reload it' });
  }, LEASE_MILLIS);
  /** @param {boolean} goesOn */
  function renew(goesOn) {
    spare = MAX_MISSED;
    if (goesOn || !recorder.isLive) return;
    stopRepeating(watch);
    recorder.stop();
  }
  scope.navigation?.addEventListener('navigate', (/** @type {any} */ { destination }) => {
    if (!destination.sameDocument) spare = MAX_MISSED_WHILE_LEAVING;
  });
  Object.defineProperty(scope, settings.renewal, { value: renew });
  scope.addEventListener('pagehide', () => recorder.sendAll(), true);
  if (!isCoarse) return void report({ type: 'probeCost', nanos: estimateProbeCost(now) });
  const reason = `a worker's clock moves in steps of 0.1 ms, and so does a page's without ${settings.clockFlag}`;
  report({ type: 'skipped', code: 'unsupported', name: 'the exact times of short calls', reason });
}

/** @param {Settings} settings */
module.exports = function startWhenAble(settings) {
  if (typeof setTimeout === 'function') return start(settings);
  // A worker that waits for its debugger has no timers yet, so its first probe starts the agent.
  Object.defineProperty(scope, '__ajaxtrace', {
    configurable: true,
    get() {
      delete scope.__ajaxtrace;
      start(settings);
      return scope.__ajaxtrace;
    },
  });
};
