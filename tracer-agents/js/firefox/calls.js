'use strict';
// Follows the frames of a page's functions, through the Debugger's hooks.

const { Tag } = require('../shared/protocol.js');

/** A call that begins after so long a silence is sent at once, to be seen even if it hangs. */
const SILENCE_NANOS = 20e6;

/**
 * @param {import('./thread.js').Thread} thread
 * @returns {(frame: Debugger.Frame) => void} The hook for `onEnterFrame`.
 */
function followCalls(thread) {
  const { causes, natives, records, scripts, stack, waits } = thread;

  /**
   * Ends whatever was left above a frame: built-ins, and calls whose hooks ran out of stack.
   * @param {Debugger.Frame} frame
   */
  function unwindTo(frame) {
    natives.end(frame, Tag.THROW);
    let path = stack.top;
    while (path !== null && (path.frame !== frame || path.isNative)) path = path.parent;
    while (path !== null && stack.top !== null && stack.top !== path) stack.leave(stack.top, Tag.THROW);
    return path;
  }

  /** @this {Debugger.Frame} @param {Debugger.Completion} completion */
  function onPlainPop(completion) {
    let path = stack.top;
    if (path === null || path.frame !== this || path.isNative) path = unwindTo(this);
    if (path !== null) stack.leave(path, completion !== null && 'return' in completion ? Tag.RETURN : Tag.THROW);
  }

  /** @this {Debugger.Frame} @param {Debugger.Completion} completion */
  function onPop(completion) {
    if (!thread.isLive) return;
    const path = unwindTo(this);
    if (path !== null && (completion?.await || completion?.yield)) {
      const token = (this.token = path.token || stack.newToken());
      this.context = { ...causes.here(), cause: token, reply: 0 };
      this.isValued = stack.isValued();
      stack.leave(path, Tag.SUSPEND);
      records.addToken(token);
    } else if (path !== null) {
      // An async function returns its promise even when it throws.
      const result = completion?.return;
      const isRejected = this.script.isAsyncFunction && result?.isPromise && result.promiseState === 'rejected';
      stack.leave(path, completion !== null && 'return' in completion && !isRejected ? Tag.RETURN : Tag.THROW);
    }
    if (path !== null && stack.top === null) causes.leaveRoot(this);
    if (thread.outermost === this) {
      causes.end(this);
      thread.outermost = null;
      thread.host.afterRun?.();
      thread.comeBack?.();
    }
  }

  /** @param {Debugger.Frame} frame @param {import('./scripts.js').ScriptInfo} info */
  function enter(frame, { id, maySuspend, hasValues }) {
    const isOutermost = thread.outermost === null;
    if (isOutermost) {
      thread.outermost = frame;
      frame.onPop = onPop;
      causes.begin(frame);
    }
    if (id === 0) {
      if (maySuspend && frame.script.isAsyncFunction) frame.context ??= causes.current();
      return;
    }
    let path;
    if (maySuspend && (frame.token !== undefined || frame.offset > frame.script.mainOffset)) {
      if (stack.top === null) causes.resumeRoot(frame, id);
      path = stack.enterTimed(id, Tag.RESUME);
      records.addToken((path.token = frame.token ?? stack.newToken()));
      path.isValued = frame.isValued === true;
    } else {
      path = stack.top === null ? causes.enterRoot(frame, id) : stack.enterTimed(id, Tag.ENTER);
      if (hasValues) stack.addValues([...frame.arguments]);
    }
    path.frame = frame;
    frame.onPop = onPop;
    // A callback is sent at once too, so that its flow waits for it.
    if (isOutermost && (causes.reply || records.now() - records.flushedAt > SILENCE_NANOS)) records.flush();
  }

  return function onEnterFrame(frame) {
    if (thread.isReading) return;
    const info = frame.script.info ?? scripts.describe(frame);
    if (natives.nested !== null) natives.endNested();
    if (waits.current !== null && waits.isInterruptedBy(frame)) thread.comeBack = waits.stepAway();
    const caller = stack.top;
    if (info.isPlain && caller !== null) {
      stack.enter(caller, info.id).frame = frame;
      frame.onPop = onPlainPop;
    } else {
      enter(frame, info);
    }
    if (thread.objects !== null && frame.constructing) thread.objects.constructing(frame);
  };
}

module.exports = { followCalls };
