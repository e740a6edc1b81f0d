'use strict';
// Built-in and DOM calls. The Debugger reports only their start, so one ends at its caller's next
// step. One that another built-in called ends at whatever is reported next.

const { Kind, Tag } = require('../shared/protocol.js');
const { bounded } = require('../shared/text.js');

/**
 * Learns from a built-in's call, and may return what to do when it has ended.
 * @typedef {(self: any, args: any[], frame: Debugger.Frame) => (() => void) | void} Watcher
 * @typedef {{id: number, watcher: Watcher | undefined, isAlwaysTimed: boolean}} NativeInfo
 */

class Natives {
  /** @type {import('../shared/stack.js').Path | null} */
  nested = null;
  /** @type {{frame: Debugger.Frame, finish: () => void}[]} */
  #finishers = [];
  #thread;
  /** @type {(this: Debugger.Frame) => void} */
  #onStep;

  /** @param {import('./thread.js').Thread} thread */
  constructor(thread) {
    this.#thread = thread;
    const natives = this;
    this.#onStep = function () {
      this.onStep = undefined;
      natives.end(this, Tag.RETURN);
    };
  }

  /**
   * @param {Debugger.Object} callee @param {any} self
   * @returns {NativeInfo}
   */
  #describe(callee, self) {
    const { causes, host, requests, scripts, waits } = this.#thread;
    const name = callee.name ?? '';
    const layout = host.layoutWatcher?.(name, self);
    const watcher = layout ?? requests.watcher(name) ?? waits.watcher(name) ?? causes.watcher(name) ?? this.#promiseWatcher(name) ?? this.#timingWatcher(name);
    // A bound function is only a way to another, and has that one's name.
    const id = callee.isBoundFunction && callee.boundTargetFunction.script ? 0 : scripts.define({ kind: 'native', name: bounded(name || '(anonymous)') });
    // A muted call would have no time for its layout to be a part of.
    return (callee.native = { id, watcher, isAlwaysTimed: layout !== undefined });
  }

  /** @param {string} name @returns {Watcher | undefined} */
  #promiseWatcher(name) {
    if (name !== 'then' && name !== 'catch' && name !== 'finally') return undefined;
    const { causes, promises } = this.#thread;
    return (self, [first, second]) => promises.react(self, {
      onFulfilled: name === 'catch' ? undefined : first,
      onRejected: name === 'then' ? second : first,
      getsValue: name !== 'finally',
      context: causes.current(),
      turnovers: self?.isPromise && self.promiseState !== 'pending' ? causes.turns.turnovers : undefined,
    });
  }

  /** @param {string} name @returns {Watcher | undefined} */
  #timingWatcher(name) {
    if (name !== 'mark' && name !== 'measure') return undefined;
    const thread = this.#thread;
    return (self, _, frame) => {
      // React's development build measures every render, and zone.js every patch.
      if (self?.class !== 'Performance' || frame.script.info?.library) return undefined;
      const takeTimings = thread.host.observeTimings(frame.script.global);
      return () => takeTimings().forEach((timing) => thread.span(Kind.MEASURE, timing));
    };
  }

  /** The hook for `onNativeCall`. */
  hook() {
    const thread = this.#thread;
    const { debug, stack } = thread;
    /** @type {NonNullable<Debugger['onNativeCall']>} */
    return (callee, _, self, args) => {
      if (thread.outermost === null || thread.isReading) return;
      const frame = debug.getNewestFrame();
      if (frame === null) return;
      const info = callee.native ?? this.#describe(callee, self);
      if (this.nested !== null) this.endNested();
      const finish = info.watcher?.(self, args.unsafeDereference(), frame);
      if (finish) {
        this.#finishers.push({ frame, finish });
        frame.onStep = this.#onStep;
      }

      // What a hidden function calls is hidden with it.
      const caller = stack.top;
      if (caller === null || caller.frame !== frame || info.id === 0) return;
      if (info.watcher === undefined && stack.countLeaf(caller, info.id)) return;
      frame.onStep = this.#onStep;
      const path = info.isAlwaysTimed ? stack.enterTimed(info.id, Tag.ENTER) : stack.enter(caller, info.id);
      path.frame = frame;
      path.isNative = true;
      if (caller.isNative) this.nested = path;
    };
  }

  endNested() {
    const { stack } = this.#thread;
    if (this.nested !== null && stack.top === this.nested) stack.leave(this.nested, Tag.RETURN);
    this.nested = null;
  }

  /**
   * Ends the built-ins that a frame has called.
   * @param {Debugger.Frame} frame @param {number} kind The tag of their records.
   */
  end(frame, kind) {
    const finishers = this.#finishers;
    // A built-in that threw out of its caller left that no step to take.
    for (let last; (last = finishers.at(-1)) && (last.frame === frame || !last.frame.onStack); ) {
      finishers.pop();
      last.finish();
    }
    this.leave(frame, kind);
  }

  /** @param {Debugger.Frame | null} frame @param {number} kind */
  leave(frame, kind) {
    const { stack } = this.#thread;
    while (stack.top?.isNative && stack.top.frame === frame) stack.leave(stack.top, kind);
    this.nested = null;
  }
}

module.exports = { Natives };
