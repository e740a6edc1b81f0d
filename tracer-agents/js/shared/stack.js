'use strict';
// One thread's stack of traced calls, and their muting. It follows the JVM agent's `Track`.

const { MAX_MUTED_LEVELS, POSITION_LEVELS, POSITION_TRACK, Tag } = require('./protocol.js');
const { noteValues } = require('./values.js');

/** This many calls decide whether to mute, and one in this many muted calls is timed. */
const WINDOW = 100;
const MUTE_BELOW_NANOS = 10_000;
const TRACK = POSITION_TRACK / 4;
const LEVELS = POSITION_LEVELS / 4;
const MAX_PATHS = 20_000;

/** @typedef {{name: string, site: number, message?: string}} Exception */

/** One call path of one task, and the call that is running on it now. */
class Path {
  /** @type {Map<number, Path> | null} */
  children = null;
  /** @type {Path | null} */
  lastChild = null;
  /** @type {Debugger.Frame | null} The call's own frame or, for a built-in, its caller's. */
  frame = null;
  isNative = false;
  /** 0 until something refers to the running call. */
  token = 0;
  /** How far the running call lies beneath the innermost timed one: 0 if it is timed itself. */
  level = 0;
  /** When the running call began, or 0 if its time says nothing about the next. */
  start = 0;
  muted = false;
  untilCheck = 0;
  meanNanos = 0;
  /** Muted calls that have ended and are not yet recorded. */
  counted = 0;
  /** How many of those threw. */
  thrown = 0;
  hasCountedChildren = false;
  windowCalls = 0;
  windowNanos = 0;
  /** @type {Exception | null} What the running call has thrown and not caught, if it is timed. */
  exception = null;
  /** Whether the running call is one that `--values` names, or goes on from beneath one. */
  isValued = false;

  /** @param {Path | null} parent @param {number} id */
  constructor(parent, id) {
    this.parent = parent;
    this.id = id;
    /** @type {number} */
    this.depth = parent === null ? 0 : parent.depth + 1;
  }

  /**
   * Learns from a timed call whether to count the next ones only.
   * @param {number} nanos
   */
  measured(nanos) {
    this.untilCheck = WINDOW;
    if (this.muted) {
      this.muted = nanos < MUTE_BELOW_NANOS;
      if (this.muted) this.meanNanos += (nanos - this.meanNanos) / 8;
      return;
    }
    this.windowNanos += nanos;
    if (++this.windowCalls < WINDOW) return;
    this.muted = this.windowNanos / WINDOW < MUTE_BELOW_NANOS;
    if (this.muted) this.meanNanos = this.windowNanos / WINDOW;
    this.windowCalls = this.windowNanos = 0;
  }
}

class Stack {
  /** @type {Path | null} */
  top = null;
  /** @type {Exception | null} That by which the last timed call ended, unless another has begun since. */
  passing = null;
  #records;
  #mayMute;
  #position;
  #paths = 0;
  #lastToken = 0;
  #hasValues = false;

  /**
   * @param {import('./records.js').Records} records
   * @param {boolean} mayMute
   * @param {Uint32Array | null} position What the kernel copies onto this thread's syscalls.
   */
  constructor(records, mayMute, position) {
    this.#records = records;
    this.#mayMute = mayMute;
    this.#position = position;
  }

  newToken() {
    return (this.#lastToken = (this.#lastToken % 0x7fffffff) + 1);
  }

  /** @param {Path} caller @param {number} id */
  #child(caller, id) {
    const last = caller.lastChild;
    if (last !== null && last.id === id) return last;
    let child = caller.children?.get(id);
    if (child === undefined) {
      child = new Path(caller, id);
      // A path that is not kept is never muted, so its calls are all recorded.
      if (this.#paths++ >= MAX_PATHS) return child;
      (caller.children ??= new Map()).set(id, child);
    }
    return (caller.lastChild = child);
  }

  /**
   * A call beneath the innermost one, muted if its path is.
   * @param {Path} caller @param {number} id
   */
  enter(caller, id) {
    const path = this.#child(caller, id);
    // A check waits for a timed caller, or it would have to time the muted calls above it too.
    if (path.muted && (--path.untilCheck > 0 || caller.level > 0) && caller.level < MAX_MUTED_LEVELS) {
      path.level = caller.level + 1;
      if (this.#position !== null) {
        this.#position[LEVELS + path.level] = id;
        this.#position[LEVELS] = path.level;
      }
      return (this.top = path);
    }
    path.start = this.#push(path, Tag.ENTER);
    return path;
  }

  /**
   * Counts a muted built-in that calls nothing, whose end is then of no interest.
   * @param {Path} caller @param {number} id
   * @returns {boolean} Whether it was one.
   */
  countLeaf(caller, id) {
    const path = this.#child(caller, id);
    if (!path.muted || path.children !== null || this.#position !== null) return false;
    if (caller.level === 0 && path.untilCheck-- <= 1) return false;
    path.counted++;
    return (caller.hasCountedChildren = true);
  }

  /**
   * A call that is never muted, which may be the first on the stack.
   * @param {number} id @param {number} kind The tag of its record.
   */
  enterTimed(id, kind) {
    const path = this.top === null ? new Path(null, id) : this.#child(this.top, id);
    this.#push(path, kind);
    path.start = 0;
    if (path.parent === null) this.#paths = 0;
    this.watchSyscalls(true);
    return path;
  }

  /** @param {Path} path @param {number} kind */
  #push(path, kind) {
    this.unmute();
    if (path.counted > 0) this.#recordCounted(path, 0);
    const now = this.#records.now();
    this.#records.add(kind, path.id, now);
    path.level = 0;
    this.passing = null;
    this.top = path;
    return now;
  }

  /** Makes timed calls of the running muted ones, since something beneath them needs a parent. */
  unmute(path = this.top) {
    if (path === null || path.level === 0) return;
    this.unmute(path.parent);
    if (path.counted > 0) this.#recordCounted(path, 0);
    this.#records.add(Tag.ENTER, path.id, this.#records.now());
    path.level = path.start = 0;
    if (this.#position !== null) this.#position[LEVELS] = 0;
  }

  /** @param {ArrayLike<unknown>} values The arguments of the innermost call. */
  addValues(values) {
    this.unmute();
    if (this.top !== null) this.top.isValued = this.#hasValues = true;
    noteValues(this.#records.notes, 0, values);
  }

  isValued() {
    let path = this.#hasValues ? this.top : null;
    while (path !== null && !path.isValued) path = path.parent;
    return path !== null;
  }

  /** @returns {number} The token of the innermost function, or 0 if there is none. */
  nameInnermost() {
    let path = this.top;
    while (path?.isNative) path = path.parent;
    if (path === null) return 0;
    if (path.token === 0) {
      this.unmute();
      path.token = this.newToken();
      this.#records.add(Tag.HAND_OFF, 0, this.#records.now());
      this.#records.addToken(path.token);
    }
    return path.token;
  }

  /** @param {Path} path The top. @param {number} kind The tag of its record. */
  leave(path, kind) {
    const { parent } = path;
    path.frame = null;
    if (path.level > 0 && parent !== null) {
      if (this.#position !== null) this.#position[LEVELS] = path.level - 1;
      path.counted++;
      if (kind === Tag.THROW) path.thrown++;
      parent.hasCountedChildren = true;
    } else {
      // Before the time is read, or a syscall could fall after the end of its flow.
      if (parent === null) this.watchSyscalls(false);
      const now = this.#records.now();
      if (path.hasCountedChildren) this.#recordCountedChildren(path, 0);
      this.passing = kind === Tag.THROW ? (path.exception ?? this.passing) : null;
      // A callee's exception may have been caught or wrapped unseen, so only the call's own is told.
      const raised = kind === Tag.THROW ? path.exception : null;
      if (raised !== null) this.#records.notes.raised(raised);
      this.#records.add(kind, 0, raised === null ? now : this.#records.now());
      // Before any other call, which could overflow the stack and have this end recorded twice.
      this.top = parent;
      path.token = 0;
      path.exception = null;
      path.isValued = false;
      if (this.#mayMute && path.start !== 0) path.measured(now - path.start);
    }
    this.top = parent;
  }

  /**
   * @template T
   * @param {() => T} work Ours, whose syscalls are not the program's.
   */
  unwatched(work) {
    const wereWatched = this.watchSyscalls(false);
    try {
      return work();
    } finally {
      this.watchSyscalls(wereWatched);
    }
  }

  /** @param {boolean} isWanted @returns {boolean} Whether they were watched. */
  watchSyscalls(isWanted) {
    if (this.#position === null) return false;
    const wereWatched = this.#position[TRACK] !== 0;
    this.#position[TRACK] = isWanted && this.top !== null ? this.#records.track : 0;
    return wereWatched;
  }

  /** @param {Path} path @param {number} level */
  #recordCounted(path, level) {
    this.#records.counted(path.id, level, path.counted, path.thrown, path.counted * path.meanNanos);
    path.counted = path.thrown = 0;
    if (path.hasCountedChildren) this.#recordCountedChildren(path, level + 1);
  }

  /** @param {Path} path @param {number} level */
  #recordCountedChildren(path, level) {
    let remaining = false;
    for (const child of path.children?.values() ?? []) {
      if (child.counted > 0) this.#recordCounted(child, level);
      // What is left belongs to a call that is still running.
      remaining ||= child.hasCountedChildren;
    }
    path.hasCountedChildren = remaining;
  }
}

module.exports = { Stack, Path };
