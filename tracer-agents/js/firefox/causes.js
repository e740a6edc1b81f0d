'use strict';
// Why the running JavaScript runs: an event, a timer, a reply, or a promise of an earlier call.

const { Tag } = require('../shared/protocol.js');
const { bounded } = require('../shared/text.js');
const { reportReceived } = require('../shared/websocket.js');

/** @type {Record<string, string | undefined>} */
const TIMERS = {
  setTimeoutCallback: 'timer',
  setIntervalCallback: 'timer',
  requestAnimationFrameCallback: 'frame',
};

class Causes {
  /** The token of the call or request that the running code goes on from, or 0. */
  cause = 0;
  /** @type {import('./requests.js').Request | undefined} */
  reply;
  #thread;
  /** @type {Xpcom[]} The notifications of the listeners and timers that are running. */
  #running = [];
  /** How many of those belong to calls that are set aside. */
  #aside = 0;
  /** @type {{name: string, token: number} | undefined} */
  #trigger;
  /** @type {Debugger.Object | undefined} */
  #lastEvent;
  #lastToken = 0;

  /** @param {import('./thread.js').Thread} thread */
  constructor(thread) {
    this.#thread = thread;
  }

  /** @param {Xpcom} notification */
  notified(notification) {
    if (notification.phase === 'pre') this.#running.push(notification);
    else if (notification.phase === 'post') this.#running.pop();
  }

  /**
   * JavaScript begins to run, in the application or in a library.
   * @param {Debugger.Frame} frame
   */
  begin(frame) {
    const { promises, host } = this.#thread;
    const due = promises.take(frame);
    const notification = this.#running.length > this.#aside ? this.#running.at(-1) : undefined;
    if (due !== undefined) {
      this.cause = due.cause;
      this.reply = due.promise.request;
    } else if (frame.cause) {
      this.cause = frame.cause;
    } else if (notification !== undefined) {
      this.#beginNotified(notification);
    } else if (frame.callee === null) {
      this.cause = host.loadOf?.(frame.script.global) ?? 0;
    }
  }

  /** @param {Xpcom} notification */
  #beginNotified(notification) {
    const { debug, host, requests, stack } = this.#thread;
    if (notification.type !== 'domEvent') {
      const name = TIMERS[notification.type];
      this.#trigger = name === undefined ? undefined : { name, token: stack.newToken() };
      return;
    }
    const global = debug.makeGlobalObjectReference(notification.global);
    const event = global.makeDebuggeeValue(notification.event);
    const xhr = notification.targetType === 'xhr' ? host.readObject(event, 'target') : undefined;
    if (xhr?.request?.token) {
      this.reply = xhr.request;
      this.cause = xhr.request.token;
      requests.heardOf(xhr);
      return;
    }
    // Each listener is notified apart, and those of one event share a flow.
    const isNew = event !== this.#lastEvent;
    if (isNew) this.#lastToken = stack.newToken();
    this.#lastEvent = event;
    const name = bounded(String(host.read(event, 'type')), 64);
    const socket = name === 'message' && notification.targetType === 'websocket' && host.readObject(event, 'target');
    if (socket && isNew) reportReceived(this.#thread.records.notes, this.#lastToken, host.read(socket, 'url'));
    if (socket) this.cause = this.#lastToken;
    else this.#trigger = { name, token: this.#lastToken };
  }

  end() {
    this.cause = 0;
    this.reply = this.#trigger = undefined;
  }

  get listeners() {
    return this.#running.length;
  }

  /** @param {number} listeners How many are the waiting calls'. @returns {() => void} Undoes it. */
  setAside(listeners) {
    const { cause, reply } = this;
    const [trigger, aside] = [this.#trigger, this.#aside];
    this.end();
    this.#aside = listeners;
    return () => void ([this.cause, this.reply, this.#trigger, this.#aside] = [cause, reply, trigger, aside]);
  }

  /** Lets go of the page's objects, between tasks. */
  rest() {
    this.#lastEvent = undefined;
  }

  /** @returns {number} The token of what a request or a promise should be put beneath, or 0. */
  current() {
    return this.#thread.stack.nameInnermost() || this.cause;
  }

  /**
   * Says what set off the call or request that follows, which has no cause.
   * @returns {boolean} Whether that is known.
   */
  announceTrigger() {
    if (this.#trigger) this.#thread.records.notes.triggered(this.#trigger);
    return this.#trigger !== undefined;
  }

  /** @param {number} id Of a function that no traced one called. */
  enterRoot(id) {
    const { records, stack } = this.#thread;
    const reply = this.reply?.token ?? 0;
    const cause = this.cause || reply;
    if (cause === 0) {
      this.announceTrigger();
      return stack.enterTimed(id, Tag.ENTER);
    }
    const path = stack.enterTimed(id, Tag.CALLBACK);
    records.addToken(cause);
    records.addToken(reply);
    return path;
  }
}

module.exports = { Causes };
