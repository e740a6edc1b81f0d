'use strict';
// Puts the agent into a content process's workers, and fires the probe for them: they have no ctypes.

const { TRACKS_PER_PROCESS } = require('../shared/protocol.js');
const { bounded } = require('../shared/text.js');
const { isPage, timerFor } = require('./xpcom.js');

/** A worker's debugger must come from a privileged URL. */
const DEBUGGER_HOST = 'ajaxtrace-debugger';
/** How long a worker may take to hear that it should stop, before we go on without it. */
const TIMEOUT_MILLIS = 1000;

/** @typedef {{track: number, hasAnswered: boolean, listener: object}} Traced */

class Workers {
  #settings;
  #identity;
  #probe;
  #report;
  /** @type {Map<Xpcom, Traced>} */
  #traced = new Map();
  #count = 0;
  /** @type {(() => void) | undefined} */
  #onStopped;
  #giveUpIn;

  /**
   * @param {import('./parent.js').Settings} settings
   * @param {{track: number, tid: number, clockOffset: number}} identity Of the main thread.
   * @param {import('./probe.js').Probe} probe
   * @param {(message: import('../shared/messages.js').Message) => void} report
   * @param {(() => void)[]} undo
   */
  constructor(settings, identity, probe, report, undo) {
    this.#settings = settings;
    this.#identity = identity;
    this.#probe = probe;
    this.#report = report;
    this.#giveUpIn = timerFor(() => [...this.#traced.keys()].forEach((worker) => this.#giveUp(worker)), undo);

    // It stays after we stop, for a worker that has yet to load it.
    const script = Services.io.newURI(`data:text/javascript,${encodeURIComponent(settings.code.workerDebugger)}`);
    Services.io.getProtocolHandler('resource').QueryInterface(Ci.nsIResProtocolHandler).setSubstitution(DEBUGGER_HOST, script);
    const manager = Cc['@mozilla.org/dom/workers/workerdebuggermanager;1'].getService(Ci.nsIWorkerDebuggerManager);
    const listener = { onRegister: (/** @type {Xpcom} */ worker) => this.#add(worker, true), onUnregister() {} };
    for (const worker of manager.getWorkerDebuggerEnumerator()) this.#add(worker, false);
    manager.addListener(listener);
    undo.push(() => manager.removeListener(listener));
  }

  /** @param {Xpcom} worker @param {boolean} isNew */
  #add(worker, isNew) {
    if (worker.isClosed || worker.isChrome || !isPage(worker.principal) || this.#onStopped) return;
    const track = this.#identity.track + 1 + (this.#count++ % (TRACKS_PER_PROCESS - 1));
    // A new worker waits for us, so that its first calls are seen. One whose debugger is already
    // someone's might never answer.
    let isHeld = isNew && !worker.isInitialized;
    const release = () => {
      if (isHeld && !worker.isClosed) worker.setDebuggerReady(true);
      isHeld = false;
    };
    if (isHeld) worker.setDebuggerReady(false);
    const listener = {
      onMessage: (/** @type {string} */ text) => {
        const message = JSON.parse(text);
        if (message.ajaxtrace !== this.#settings.session) return;
        release();
        this.#hear(worker, message);
      },
      onError: release,
      onClose: () => this.#remove(worker),
    };
    this.#traced.set(worker, { track, hasAnswered: false, listener });
    worker.addListener(listener);
    if (!worker.isInitialized) worker.initialize(`resource://${DEBUGGER_HOST}/`);
    const { code, ...settings } = this.#settings;
    this.#tell(worker, { command: 'start', bundle: code.bundle, settings, identity: { ...this.#identity, track } });
    if (settings.syscalls) this.#report({ type: 'skipped', code: 'unsupported', name: 'the syscalls of workers, and all else that the kernel sees of them', reason: 'a worker cannot show the kernel where it is' });
  }

  /** @param {Xpcom} worker @param {object} message */
  #tell(worker, message) {
    if (!worker.isClosed) worker.postMessage(JSON.stringify({ ajaxtrace: this.#settings.session, ...message }));
  }

  /** @param {string} command */
  tellAll(command) {
    for (const worker of this.#traced.keys()) this.#tell(worker, { command });
  }

  /**
   * @param {Xpcom} worker
   * @param {{batch?: number[], report?: import('../shared/messages.js').Message, hasStopped?: boolean}} message
   */
  #hear(worker, { batch, report, hasStopped }) {
    const traced = this.#traced.get(worker);
    if (!traced) return;
    traced.hasAnswered = true;
    if (batch) this.#probe.send(Uint32Array.from(batch), batch.length);
    if (report) this.#report(report);
    if (hasStopped) this.#remove(worker);
  }

  /** @param {Xpcom} worker */
  #giveUp(worker) {
    const reason = this.#traced.get(worker)?.hasAnswered
      ? 'it was too busy to send its last calls'
      : "it was busy throughout, or Firefox's developer tools had it first";
    this.#report({ type: 'skipped', code: 'busy', name: `the worker ${bounded(worker.url.split(/[?,]/)[0])}`, reason });
    this.#remove(worker);
  }

  /** @param {Xpcom} worker */
  #remove(worker) {
    const traced = this.#traced.get(worker);
    if (!traced) return;
    this.#traced.delete(worker);
    // One that has not answered may still be held, and its listener releases it.
    if (traced.hasAnswered || worker.isClosed) worker.removeListener(traced.listener);
    this.#report({ type: 'gone', track: traced.track, hasExited: !this.#onStopped });
    if (this.#traced.size === 0) this.#onStopped?.();
  }

  /** @param {() => void} then */
  stop(then) {
    if (this.#onStopped) return;
    this.#onStopped = then;
    this.tellAll('stop');
    if (this.#traced.size === 0) then();
    else this.#giveUpIn(TIMEOUT_MILLIS);
  }
}

module.exports = { Workers };
