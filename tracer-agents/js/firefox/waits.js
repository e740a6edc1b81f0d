'use strict';
// A dialog or a synchronous request lets the other tabs of its process run. That is not its work.

const { Tag } = require('../shared/protocol.js');

const DIALOGS = ['alert', 'confirm', 'prompt', 'print'];

/**
 * @typedef {object} Wait
 * @property {Debugger.Frame} frame That called the built-in.
 * @property {number} listeners How many were running then.
 * @property {import('./requests.js').Request} [request]
 */

class Waits {
  /** @type {Wait | null} */
  current = null;
  #thread;

  /** @param {import('./thread.js').Thread} thread */
  constructor(thread) {
    this.#thread = thread;
  }

  /** @param {string} name Of a built-in. @returns {import('./natives.js').Watcher | undefined} */
  watcher(name) {
    return DIALOGS.includes(name) ? (_, __, frame) => this.begin(frame) : undefined;
  }

  /**
   * @param {Debugger.Frame} frame @param {import('./requests.js').Request} [request]
   * @returns {() => void} Ends it.
   */
  begin(frame, request) {
    const outer = this.current;
    this.current = { frame, request, listeners: this.#thread.causes.listeners };
    return () => void (this.current = outer);
  }

  /** @param {Debugger.Frame} frame It begins during a wait. A request's own listeners do too. */
  isInterruptedBy(frame) {
    const wait = this.current;
    if (wait === null || frame.older !== wait.frame) return false;
    return wait.request === undefined || frame.script.global !== wait.frame.script.global;
  }

  /**
   * Sets the waiting calls aside, so that the thread is as if idle.
   * @returns {() => void} Brings them back.
   */
  stepAway() {
    const thread = this.#thread;
    const { causes, records, stack, outermost, comeBack } = thread;
    const wait = this.current;
    const wereWatched = stack.watchSyscalls(false);
    const path = stack.enterTimed(0, Tag.TAKE_UP);
    // With a token of 0, the work that follows is nobody's.
    records.addToken(0);
    const restoreCauses = causes.setAside(wait?.listeners ?? 0);
    stack.top = thread.outermost = thread.comeBack = this.current = null;
    stack.watchSyscalls(false);
    return () => {
      [stack.top, thread.outermost, thread.comeBack, this.current] = [path, outermost, comeBack, wait];
      restoreCauses();
      stack.leave(path, Tag.RETURN);
      stack.watchSyscalls(wereWatched);
      this.goOn();
    };
  }

  /** Any record ends the time that is a synchronous request's, unless this follows it. */
  goOn() {
    const request = this.current?.request;
    if (request?.token && !request.isComplete) this.#thread.records.notes.blocks({ token: request.token });
  }

  /**
   * For what Firefox itself reports, such as a request of another tab's parser.
   * @param {() => void} work
   */
  aside(work) {
    const wait = this.current;
    const isIdle = wait !== null && wait.request?.token !== 0 && this.#thread.debug.getNewestFrame() === wait.frame;
    const comeBack = isIdle ? this.stepAway() : undefined;
    try {
      work();
    } finally {
      comeBack?.();
    }
  }
}

module.exports = { Waits };
