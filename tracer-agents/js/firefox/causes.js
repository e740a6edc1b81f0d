'use strict';
// Why the running JavaScript runs: an event, a timer, a reply, or a promise of an earlier call.

const { LibraryTime } = require('../page/library-time.js');
const { Ports } = require('../page/ports.js');
const { Task } = require('../page/task.js');
const { Turns } = require('../page/turns.js');
const { bounded } = require('../shared/text.js');
const { reportReceived } = require('../shared/websocket.js');

/** @typedef {import('../page/turns.js').Context} Context */

/** @type {Record<string, string | undefined>} */
const TIMERS = {
  setTimeoutCallback: 'timer',
  setIntervalCallback: 'timer',
  requestAnimationFrameCallback: 'frame',
};

/** @param {any} callback @returns {Debugger.Object | undefined} The function whose frame it will be. */
function targetOf(callback) {
  while (callback?.isBoundFunction) callback = callback.boundTargetFunction;
  return callback?.script ? callback : undefined;
}

class Causes {
  /** @type {Context | undefined} Once the running code is known to have one. */
  context;
  /** @type {import('./requests.js').Request | undefined} */
  reply;
  #thread;
  /** @type {Xpcom[]} The notifications of the listeners and timers that are running. */
  #running = [];
  /** How many of those belong to calls that are set aside. */
  #aside = 0;
  /** @type {{event: Debugger.Object, context: Context} | undefined} */
  #last;
  /** @type {Debugger.Object[]} The functions that wait in the queue of microtasks. */
  #microtasks = [];
  #ports;
  /** @type {Context | undefined} Of the reply that this task is for. The engine does not say what an `await` was for. */
  #replied;
  #task = new Task((isLast) => void (isLast && (this.#replied = undefined)));

  /** @param {import('./thread.js').Thread} thread */
  constructor(thread) {
    this.#thread = thread;
    this.turns = new Turns(thread.stack, thread.records);
    this.libraries = new LibraryTime(this.turns);
    this.#ports = new Ports(this.turns);
  }

  /** @param {Xpcom} notification */
  notified(notification) {
    if (notification.phase === 'pre') this.#running.push(notification);
    else if (notification.phase === 'post') this.#running.pop();
  }

  /** @param {string} name Of a built-in. @returns {import('./natives.js').Watcher | undefined} */
  watcher(name) {
    const { host } = this.#thread;
    switch (name) {
      case 'setTimeout': return (_, [callback, delay = 0]) => this.#defer(callback, typeof delay === 'number' ? delay : Infinity);
      case 'queueMicrotask': return (_, [callback]) => this.#defer(callback, 'queue');
      case 'requestAnimationFrame': return (_, [callback], frame) => {
        this.#defer(callback, 'frame');
        const { flow } = this.here();
        return () => host.inputOf?.(frame.script.global)?.frames.requested(flow);
      };
      case 'get port1': case 'get port2': return (self) => {
        const [first, second] = self?.class === 'MessageChannel' ? ['port1', 'port2'].map((it) => host.readObject(self, it)) : [];
        if (first && second) this.#ports.pair(first, second);
      };
      case 'postMessage': return (self) => void (self?.class === 'MessagePort' && this.#ports.posted(self, () => this.here()));
      case 'close': return (self) => void (self?.class === 'MessagePort' && this.#ports.closed(self));
      default: return undefined;
    }
  }

  /** The engine does not say which timer fires, so a function that waits for two flows is nobody's. @param {unknown} callback @param {number | 'frame' | 'queue'} wait */
  #defer(callback, wait) {
    const target = targetOf(callback);
    if (target === undefined) return;
    const [earlier, deferred] = [target.deferred, this.turns.defer(this.here(), wait, target.script?.info?.id || undefined)];
    if (earlier) this.turns.drop(earlier);
    if (earlier && earlier.context.flow !== deferred.context.flow) deferred.turnovers = -1;
    target.deferred = deferred;
    if (wait === 'queue') this.#microtasks.push(target);
  }

  /** @param {Debugger.Frame} frame @param {string} name Of its trigger, if it is nobody's. */
  #due({ callee }, name) {
    const deferred = callee?.deferred;
    if (callee && deferred) callee.deferred = undefined;
    return deferred ? this.turns.due(deferred, name) : this.turns.fresh(name);
  }

  /**
   * JavaScript begins to run, in the application or in a library.
   * @param {Debugger.Frame} frame
   */
  begin(frame) {
    const { promises, host } = this.#thread;
    const due = promises.take(frame);
    const notification = this.#running.length > this.#aside ? this.#running.at(-1) : undefined;
    host.beforeRun?.();
    this.libraries.mark();
    if (due !== undefined) {
      this.#beginReaction(frame, due);
    } else if (frame.context) {
      const [own, replied] = [frame.context, this.#replied];
      // Tokens rise, so a caller with a greater one began after that request.
      this.context = replied?.flow === own.flow && own.cause < replied.reply ? replied : own;
    } else if (frame.callee && this.#microtasks.includes(frame.callee)) {
      this.#microtasks.splice(this.#microtasks.indexOf(frame.callee), 1);
      this.context = this.#due(frame, 'microtask');
    } else if (notification !== undefined) {
      this.#beginNotified(frame, notification);
    } else if (frame.callee === null) {
      this.context = host.loadOf?.(frame.script.global);
    } else if (frame.arguments[0]?.class === 'MessageEvent') {
      const port = host.readObject(frame.arguments[0], 'target');
      this.context = port && this.#ports.received(port);
    }
  }

  /** @param {Debugger.Frame} frame @param {import('./promises.js').Due} due */
  #beginReaction(frame, { context, turnovers, promise }) {
    const { reply } = this.#thread.requests.contextOf((this.reply = promise.request)) ?? { reply: 0 };
    // A library's reaction to what had settled long ago is a queue's, which does the work of all who have acted since.
    const isShared = turnovers !== undefined && turnovers !== this.turns.turnovers && frame.script.info?.id === 0;
    if (isShared) this.context = this.turns.fresh('microtask');
    else this.context = reply === 0 ? context : { ...context, cause: context.cause || reply, reply };
  }

  /** @param {Debugger.Frame} frame @param {Xpcom} notification */
  #beginNotified(frame, notification) {
    const { debug, host, records, requests } = this.#thread;
    const global = debug.makeGlobalObjectReference(notification.global);
    if (notification.type !== 'domEvent') {
      const name = TIMERS[notification.type];
      if (name === 'frame') host.inputOf?.(global)?.frames.began();
      if (name) this.context = notification.type === 'setIntervalCallback' ? { ...this.turns.fresh(name), waited: Infinity } : this.#due(frame, name);
      return;
    }
    const event = global.makeDebuggeeValue(notification.event);
    const xhr = notification.targetType === 'xhr' ? host.readObject(event, 'target') : undefined;
    if (xhr?.request?.token) {
      this.context = requests.contextOf((this.reply = xhr.request));
      requests.heardOf(xhr);
      return;
    }
    // Each listener is notified apart, and those of one event share a flow.
    if (event !== this.#last?.event) {
      const name = bounded(String(host.read(event, 'type')), 64);
      const socket = name === 'message' && notification.targetType === 'websocket' && host.readObject(event, 'target');
      const context = (socket ? undefined : host.contextOf?.(global, event)) ?? this.turns.fresh(socket ? '' : name);
      if (socket) context.cause = reportReceived(records.notes, context.flow.token, host.read(socket, 'url'));
      this.#last = { event, context };
    }
    this.context = this.#last.context;
  }

  /** @param {Debugger.Frame} frame The one that nothing called is over. */
  end({ script: { info } }) {
    this.libraries.end(this.context, () => info?.library || undefined);
    if (this.context?.reply) this.#replied = this.context;
    if (this.#replied) this.#task.goOn();
    this.context = this.reply = undefined;
  }

  get listeners() {
    return this.#running.length;
  }

  /** @param {number} listeners How many are the waiting calls'. @returns {() => void} Undoes it. */
  setAside(listeners) {
    const [context, reply, aside] = [this.context, this.reply, this.#aside];
    this.context = this.reply = undefined;
    this.#aside = listeners;
    return () => void ([this.context, this.reply, this.#aside] = [context, reply, aside]);
  }

  /** Lets go of the page's objects, between tasks. */
  rest() {
    this.#last = undefined;
    this.#microtasks.splice(0).forEach(({ deferred }) => deferred && this.turns.drop(deferred));
  }

  /** @returns {Context} The running code's. */
  here() {
    if (this.#thread.outermost === null) return this.turns.fresh();
    return (this.context ??= this.turns.fresh());
  }

  /** @returns {Context} For what a request or a promise should be put beneath. */
  current() {
    return this.turns.beneath(this.here());
  }

  /**
   * @param {Context} context That a request is made in.
   * @returns {number} The token of its caller. With 0, its trigger has been told.
   */
  causeOfRequest(context) {
    this.turns.show(context);
    if (context.cause === 0) this.turns.announce(context);
    return context.reply || context.cause;
  }

  /** @param {Debugger.Frame} frame A traced one, which no traced one called. @param {number} id */
  #interrupt(frame, id) {
    this.libraries.calls(this.here(), id, () => {
      let caller = frame.older;
      while (caller !== null && !caller.script.info?.library) caller = caller.older;
      return caller?.script.info?.library ?? '';
    });
  }

  /** @param {Debugger.Frame} frame @param {number} id */
  enterRoot(frame, id) {
    this.#interrupt(frame, id);
    return this.turns.enterRoot(id, this.here());
  }

  /** @param {Debugger.Frame} frame It has returned to hidden code, which may have resumed it for another flow. */
  leaveRoot(frame) {
    this.libraries.mark();
    this.context = frame.around ?? this.context;
    frame.around = undefined;
  }

  /** @param {Debugger.Frame} frame It goes on, with no traced one beneath it. @param {number} id */
  resumeRoot(frame, id) {
    frame.around = this.context;
    if (frame.context && frame.context.flow !== this.context?.flow) this.context = frame.context;
    this.#interrupt(frame, id);
    this.turns.act(this.here());
  }
}

module.exports = { Causes };
