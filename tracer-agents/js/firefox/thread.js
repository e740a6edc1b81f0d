'use strict';
// Traces the JavaScript of one thread: a content process's main one, or a worker.

const { toNanos } = require('../shared/clock.js');
const { followCalls } = require('./calls.js');
const { Causes } = require('./causes.js');
const { Natives } = require('./natives.js');
const { Objects } = require('./objects.js');
const { Promises } = require('./promises.js');
const { Kind, Tag } = require('../shared/protocol.js');
const { Records } = require('../shared/records.js');
const { Requests } = require('./requests.js');
const { Scripts } = require('./scripts.js');
const { Stack } = require('../shared/stack.js');
const { followThrows } = require('./throws.js');
const { Waits } = require('./waits.js');
const { bounded } = require('../shared/text.js');

/**
 * Something that has happened, in milliseconds.
 * @typedef {{name: string, ago: number, duration: number}} Timing
 */

/**
 * What differs between a main thread and a worker.
 * @typedef {object} Host
 * @property {boolean} isWorker
 * @property {(batch: Uint32Array, halves: number) => void} send
 * @property {(message: import('../shared/messages.js').Message) => void} report
 * @property {() => void} wake Asks for a call of `rest` soon.
 * @property {(object: Debugger.Object, name: string) => any} read A DOM object's primitive property.
 * @property {(object: Debugger.Object, name: string) => Debugger.Object | undefined} readObject
 * @property {(global: Debugger.Object) => string} baseUrl
 * @property {(global: Debugger.Object) => () => Timing[]} observeTimings Marks and measures from now on.
 * @property {() => void} [afterRun]
 * @property {() => void} [beforeRun]
 * @property {(global: Debugger.Object) => import('../page/turns.js').Context | undefined} [loadOf] While its page is loading.
 * @property {(global: Debugger.Object) => import('../page/input.js').Input | undefined} [inputOf]
 * @property {(global: Debugger.Object, event: Debugger.Object) => import('../page/turns.js').Context | undefined} [contextOf]
 * @property {(map: number) => import('../shared/messages.js').Part[] | undefined} [partsOf] It may wait for them.
 * @property {(element: any) => import('../shared/text.js').Address | undefined} [formAddress]
 * @property {(name: string, self: any) => import('./natives.js').Watcher | undefined} [layoutWatcher]
 */

class Thread {
  debug = new Debugger();
  promises = new Promises();
  /** @type {Debugger.Frame | null} The frame that nothing called, whether traced or hidden. */
  outermost = null;
  /** @type {(() => void) | null} Restores the waiting calls that the outermost frame has interrupted. */
  comeBack = null;
  /** Whether we are running code in the page's realm ourselves. */
  isReading = false;
  isLive = true;
  #notifications = new DebuggerNotificationObserver();
  #failures = 0;

  /**
   * @param {import('./parent.js').Settings} settings
   * @param {{track: number, tid: number, clockOffset: number}} identity
   * @param {Host} host
   * @param {Uint32Array | null} position
   */
  constructor(settings, identity, host, position) {
    this.host = host;
    this.records = new Records(identity, {
      now: () => ChromeUtils.now() * 1e6 + identity.clockOffset,
      send: (batch, halves) => this.stack.unwatched(() => {
        host.send(batch, halves);
        this.objects?.drain();
      }),
      wake: () => this.stack.unwatched(host.wake),
    });
    this.stack = new Stack(this.records, settings.mute, position);
    this.scripts = new Scripts(this.debug, settings, identity.track, (message) => this.report(message), (map) => this.stack.unwatched(() => host.partsOf?.(map)));
    this.causes = new Causes(this);
    /** @type {Waits} */
    this.waits = new Waits(this);
    this.requests = new Requests(this);
    this.natives = new Natives(this);
    /** @type {Objects | null} */
    this.objects = settings.objects ? new Objects(this) : null;
    this.#hook();
  }

  #hook() {
    const { debug, promises, requests, causes } = this;
    // Observed WebAssembly would be compiled for debugging, and stay so.
    debug.allowUnobservedAsmJS = debug.allowUnobservedWasm = true;
    debug.inspectNativeCallArguments = true;
    debug.uncaughtExceptionHook = (error) => {
      if (this.#failures++ === 0 && !/too much recursion/.test(String(error))) {
        this.report({ type: 'skipped', code: 'agent_failed', name: 'some calls', reason: bounded(`the agent failed: ${error}`) });
      }
    };
    debug.onEnterFrame = followCalls(this);
    debug.onExceptionUnwind = followThrows(this);
    debug.onNativeCall = this.natives.hook();
    debug.onNewPromise = (promise) => {
      promises.created(promise);
      requests.promiseCreated(promise);
    };
    debug.onPromiseSettled = (promise) => {
      requests.promiseSettled(promise);
      promises.settled(promise, causes.reply);
    };
    debug.memory.onGarbageCollection = (/** @type {Xpcom} */ { collections }) => {
      for (const { startTimestamp: start, endTimestamp: end } of collections) {
        this.span(Kind.GC, { name: 'major collection', ago: ChromeUtils.now() - start, duration: end - start });
      }
    };
    this.#notifications.addListener((/** @type {Xpcom} */ notification) => this.isLive && causes.notified(notification));
  }

  /** @param {import('../shared/messages.js').Message} message */
  report(message) {
    this.stack.unwatched(() => this.host.report(message));
  }

  /** @param {unknown} global */
  add(global) {
    const { debug } = this;
    debug.addDebuggee(global);
    // This one hook takes effect only in the globals that are there when it is set.
    const { onNativeCall } = debug;
    debug.onNativeCall = undefined;
    debug.onNativeCall = onNativeCall;
    this.#notifications.connect(global);
  }

  /** @param {unknown} global */
  disconnect(global) {
    this.#notifications.disconnect(global);
  }

  /** @param {number} kind @param {Timing} timing */
  span(kind, { name, ago, duration }) {
    if (!this.isLive) return;
    if (kind === Kind.MEASURE) this.stack.unmute();
    this.records.notes.span({ kind, name: bounded(name), ago: toNanos(ago), duration: toNanos(duration) });
    this.waits.goOn();
  }

  /** In a task of our own: sends what has gathered. */
  rest() {
    this.records.flush();
    if (this.outermost === null) {
      this.promises.forgetDue();
      this.causes.rest();
    }
    if (this.#failures > 0) this.report({ type: 'lost', count: this.#failures });
    this.#failures = 0;
  }

  /** Sends the last records, and gives the page its speed back. */
  stop() {
    const { debug, stack } = this;
    this.isLive = false;
    try {
      stack.unmute();
      while (stack.top !== null) stack.leave(stack.top, Tag.LEFT_OPEN);
      this.objects?.census();
      this.rest();
    } finally {
      this.objects = null;
      debug.onEnterFrame = debug.onExceptionUnwind = debug.onNativeCall = debug.onNewPromise = debug.onPromiseSettled = undefined;
      debug.memory.onGarbageCollection = undefined;
      debug.memory.trackingAllocationSites = false;
      debug.removeAllDebuggees();
    }
  }
}

module.exports = { Thread };
