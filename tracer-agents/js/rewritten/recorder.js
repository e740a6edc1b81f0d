'use strict';
// What rewritten code calls, as the global `__ajaxtrace`. Its names are short because they stand
// in every function: `tracer-user/src/rewrite/probes/snippets.rs` has the calls.

const { notesFor } = require('../shared/note-writer.js');
const { Tag } = require('../shared/protocol.js');
const { Records } = require('../shared/records.js');
const { Stack } = require('../shared/stack.js');
const { Objects } = require('./objects.js');
const { Bundles } = require('./sites.js');
const { Throws } = require('./throws.js');

/** @typedef {import('../shared/stack.js').Path} Path */

/**
 * @typedef {object} Host
 * @property {() => number} now The monotonic clock, in nanoseconds.
 * @property {(batch: Uint32Array, halves: number) => void} send
 * @property {(message: import('../shared/messages.js').Message) => void} report
 * @property {(work: () => void) => void} later In some milliseconds, without keeping the program alive.
 * @property {(source: string, goal: 'eval' | 'body') => string} rewrite
 */

/** A call that begins after so long a silence is sent at once, to be seen even if it hangs. */
const SILENCE_NANOS = 20e6;
/** A task's calls are sent at its end, unless others were this recently. */
const PACE_NANOS = 1e6;
const { defineProperty, freeze } = Object;
const settled = Promise.resolve();
const then = settled.then.bind(settled);

/** A call that may suspend, or top-level code. */
class Resumable {
  token = 0;
  flow = 0;
  /** @type {import('../page/turns.js').Context | undefined} In a page, in place of its flow. */
  context;
  isAtYield = false;
  isValued = false;

  /** @param {Path} path */
  constructor(path) {
    /** @type {Path | null} While it is on the stack. */
    this.path = path;
    this.id = path.id;
  }
}

class Recorder {
  isLive = true;
  /** Whether there may be no later chance to send anything. */
  isExiting = false;
  /** Tokens: of what the running code goes on from, and of the reply that set it off. */
  cause = 0;
  reply = 0;
  /** The token of the call that untraced code is known to be working for. */
  behind = 0;
  /** The served request or the root that the running code stems from, and that `cause` does. */
  flow = 0;
  causeFlow = 0;
  /** @type {{cause: number, flow: number} | undefined} The call that a root call or a request is otherwise for. */
  owner;
  /** @type {unknown} The function that a call last wrote as a callback's argument. */
  given;
  /** @type {Path | null} */
  giver = null;
  /** How often one flow has taken the thread from another. */
  turnovers = 0;
  #lastInTurn = 0;
  #lastRoot = 0;
  /** @type {(() => void) | null} */
  afterStop = null;
  /** @type {(() => void)[]} Each takes out a hook that costs the program time. */
  whenStopped = [];
  /** @type {((specifier: unknown, id: number) => void) | null} */
  onImport = null;
  bundles = new Bundles();
  #host;
  #isDue = false;

  /**
   * @param {{track: number, tid: number, mute: boolean, buffer?: Uint32Array}} settings
   * @param {Host} host
   * @param {Uint32Array | null} position
   */
  constructor(settings, host, position) {
    this.#host = host;
    this.records = new Records(settings, {
      now: host.now,
      send: (batch, halves) => this.stack.unwatched(() => host.send(batch, halves)),
      wake() {},
    });
    /** These are sent at once. */
    this.notes = notesFor(settings.track, (operand, fields, halves) => {
      if (!this.isLive) return;
      this.records.addNote(operand, fields, halves);
      this.records.flush();
    });
    this.stack = new Stack(this.records, settings.mute, position);
    this.objects = new Objects(() => this.#sendLater());
  }

  /** @returns {number} The token of what a request or a promise should be put beneath, or 0. */
  current() {
    return this.isLive ? this.stack.nameInnermost() || this.behind || (this.owner?.cause ?? 0) : 0;
  }

  /** @param {number} flow */
  workFor(flow) {
    if (flow !== this.#lastInTurn) this.turnovers++;
    this.flow = this.#lastInTurn = flow;
  }

  /** @param {Function} callback */
  isGiving(callback) {
    return callback === this.given && this.giver === this.stack.top;
  }

  /** @param {number} id @returns {Path | null} */
  enterRoot(id) {
    if (!this.isLive) return null;
    const { records } = this;
    const path = this.openRoot(id);
    if (records.now() - records.flushedAt > SILENCE_NANOS) records.flush();
    return path;
  }

  /** @param {number} id */
  openRoot(id) {
    const { records, stack, reply } = this;
    const owner = this.cause || reply ? undefined : this.owner;
    const cause = owner?.cause ?? (this.cause || reply);
    // What a library calls within a chain, such as an interceptor, takes nothing from that chain.
    if (cause === 0 && this.behind !== 0) this.flow = --this.#lastRoot;
    else this.workFor(cause === 0 ? --this.#lastRoot : (owner?.flow ?? this.causeFlow));
    const path = stack.enterTimed(id, cause === 0 ? Tag.ENTER : Tag.CALLBACK);
    if (cause !== 0) {
      records.addToken(cause);
      records.addToken(reply);
    }
    return path;
  }

  /**
   * Ends the calls above a path, whose own probes ran out of stack or which are in no `try`.
   * @param {Path} path
   * @returns {boolean} Whether that is still running.
   */
  unwindTo(path) {
    const { stack } = this;
    let running = stack.top;
    while (running !== null && running !== path) running = running.parent;
    while (running !== null && stack.top !== null && stack.top !== path) stack.leave(stack.top, Tag.THROW);
    return running !== null;
  }

  /** No traced call is running any more. */
  idle() {
    const { records } = this;
    this.given = this.giver = null;
    if (this.isExiting || records.now() - records.flushedAt > PACE_NANOS) records.flush();
    else this.#sendLater();
  }

  #sendLater() {
    if (this.#isDue || !this.isLive) return;
    this.#isDue = true;
    this.stack.unwatched(() => this.#host.later(() => {
      this.#isDue = false;
      this.sendAll();
    }));
  }

  sendAll() {
    this.records.flush();
    const changes = this.objects.takeChanges();
    if (changes.length > 0) this.#host.report({ type: 'objects', changes });
  }

  /** Records the calls that are running as open, with their counts. */
  leaveOpen() {
    const { stack } = this;
    stack.unmute();
    while (stack.top !== null) stack.leave(stack.top, Tag.LEFT_OPEN);
    this.sendAll();
  }

  /** @param {() => void} then It may be in the middle of a record now, so it stops at the next call. */
  stopSoon(then) {
    if (this.isLive) this.afterStop = then;
  }

  /** @returns {null} */
  stop() {
    const then = this.afterStop;
    this.afterStop = null;
    this.isLive = this.objects.isLive = false;
    this.leaveOpen();
    this.whenStopped.splice(0).reverse().forEach((step) => step());
    then?.();
    return null;
  }

  /**
   * Runs `work` for a request that this program serves, or for a call that has handed it off.
   * @template T
   * @param {number} tag @param {number} token @param {number} flow With 0 it is nobody's. @param {() => T} work
   */
  turnTo(tag, token, flow, work) {
    if (!this.isLive) return work();
    const outer = this.flow;
    this.workFor(flow || --this.#lastRoot);
    const path = this.stack.enterTimed(0, tag);
    this.records.addToken((path.token = token));
    try {
      return work();
    } finally {
      this.leave(path, Tag.RETURN);
      if (path.parent !== null) this.workFor(outer);
    }
  }

  /** @param {Path} path @param {number} kind The tag of its record. */
  leave(path, kind) {
    if (!this.unwindTo(path)) return;
    this.stack.leave(path, kind);
    if (path.parent === null) this.idle();
  }

  /** @param {number} id */
  enterResumable(id) {
    if (this.afterStop !== null) return this.stop();
    const path = this.stack.top === null ? this.enterRoot(id) : this.stack.enterTimed(id, Tag.ENTER);
    return path && new Resumable(path);
  }

  /** @param {Resumable} call */
  suspend(call) {
    const { path } = call;
    if (path === null || !this.unwindTo(path)) return;
    call.path = null;
    call.flow = this.flow;
    call.isValued = this.stack.isValued();
    call.token = path.token || this.stack.newToken();
    this.stack.leave(path, Tag.SUSPEND);
    this.records.addToken(call.token);
    if (path.parent === null) this.idle();
  }

  /** @param {Resumable} call @returns {void} */
  resume(call) {
    if (call.path !== null) return void this.unwindTo(call.path);
    if (!this.isLive) return;
    if (this.stack.top === null) this.workFor(call.flow);
    call.path = this.stack.enterTimed(call.id, Tag.RESUME);
    this.records.addToken((call.path.token = call.token));
    call.path.isValued = call.isValued;
  }

  /** @param {unknown} evaluate What `eval` or `Function` is where it is called. */
  preparerFor(evaluate) {
    const goal = evaluate === ORIGINALS.eval ? 'eval' : evaluate === ORIGINALS.Function ? 'body' : undefined;
    return (/** @type {unknown} */ code) => {
      if (!goal || !this.isLive || typeof code !== 'string') return code;
      return this.stack.unwatched(() => this.#host.rewrite(code, goal));
    };
  }
}

const ORIGINALS = { eval, Function };
/** Spreading it runs nothing that the program could have replaced. */
const NOTHING = freeze({ [Symbol.iterator]: () => ({ next: () => ({ done: true }) }) });

/** @param {Recorder} recorder */
function probesOf(recorder) {
  const { stack, objects } = recorder;
  const throws = new Throws(stack);
  /** @type {Map<number, Resumable>} Top-level code that has begun, by its id. */
  const scripts = new Map();
  return freeze({
    /** @param {number} id A plain function is entered. */
    e(id) {
      if (recorder.afterStop !== null) return recorder.stop();
      const caller = stack.top;
      return caller !== null ? stack.enter(caller, id) : recorder.enterRoot(id);
    },
    /** @param {Path} path It ends. @param {1 | undefined} returns */
    r(path, returns) {
      const kind = returns === 1 ? Tag.RETURN : Tag.THROW;
      if (stack.top === path && path.parent !== null) stack.leave(path, kind);
      else recorder.leave(path, kind);
    },
    /** @param {number} id An async function or a generator is entered. */
    a: (id) => recorder.enterResumable(id),
    /** @param {Resumable} call It ends, perhaps by `return()` where it had yielded. @param {1 | undefined} returns */
    q(call, returns) {
      recorder.resume(call);
      if (call.path !== null) recorder.leave(call.path, returns === 1 || call.isAtYield ? Tag.RETURN : Tag.THROW);
    },
    /** @param {Resumable} call It awaits. */
    s(call) {
      call.isAtYield = false;
      recorder.suspend(call);
    },
    /** @param {Resumable} call It yields. */
    y(call) {
      call.isAtYield = true;
      recorder.suspend(call);
    },
    /** @param {Resumable} call It goes on. */
    u(call) {
      call.isAtYield = false;
      recorder.resume(call);
    },
    /** @param {Resumable | Path} call It is at a `catch` or a `finally`. @param {1 | undefined} catches @param {unknown} caught */
    c(call, catches, caught) {
      if (call instanceof Resumable) recorder.resume(call);
      else if (stack.top !== call) recorder.unwindTo(call);
      if (catches) throws.caught(caught);
    },
    /** @param {unknown} thrown @param {number} site */
    t(thrown, site) {
      throws.throwing(thrown, site);
      return thrown;
    },
    /** @param {unknown} type An object of this class, or of one with this name, is about to be thrown. @param {number} site */
    m(type, site) {
      throws.making(type, site);
      return NOTHING;
    },
    /** @param {Resumable} call An async function ends by this. @param {unknown} thrown */
    x(call, thrown) {
      recorder.resume(call);
      if (call.path === stack.top) throws.throwing(thrown, 0);
    },
    /** @param {unknown[]} values The arguments of the call that has just been entered. */
    w: (...values) => stack.addValues(values),
    /** @param {number} id Top-level code begins. */
    b(id) {
      const call = recorder.enterResumable(id);
      if (call === null) return null;
      scripts.set(id, call);
      // No code runs beneath a microtask, so if it is on the stack then, it has thrown.
      then(() => call.path && recorder.leave(call.path, Tag.THROW));
      return call;
    },
    /** @param {number} id It ends. */
    z(id) {
      const call = scripts.get(id);
      scripts.delete(id);
      if (!call?.path) return;
      recorder.leave(call.path, Tag.RETURN);
      call.path = null;
    },
    /** @param {number} shift @param {[number, string][]} starts Of the libraries in the script that begins. */
    l: (shift, starts) => recorder.bundles.add(shift, starts),
    /** @param {Function} renamed A declaration gets its name back. @param {string} value */
    n: (renamed, value) => defineProperty(renamed, 'name', { value }),
    /** @param {object} object It has been made by `new`. @param {number} site */
    o: (object, site) => objects.created(object, site),
    /** @param {unknown} specifier It is about to be imported. @param {number} id The first in the importing file. */
    i(specifier, id) {
      if (recorder.isLive) stack.unwatched(() => recorder.onImport?.(specifier, id));
      return specifier;
    },
    /** @param {unknown} callback It is the running call's own, and an argument of a timer or the like. */
    g(callback) {
      recorder.giver = stack.top;
      recorder.given = stack.top && callback;
      return callback;
    },
    /** @param {unknown} evaluate It is about to be given code. */
    v: (evaluate) => recorder.preparerFor(evaluate),
  });
}

/**
 * What tracing adds to a timed call, in nanoseconds, which is mostly its two readings of the clock.
 * @param {() => number} now
 */
function estimateProbeCost(now) {
  const READINGS = 2000;
  let best = Infinity;
  for (let round = 0; round < 10; round++) {
    const start = now();
    let last = start;
    for (let reading = 0; reading < READINGS; reading++) last = now();
    best = Math.min(best, last - start);
  }
  return Math.round((2 * best) / READINGS);
}

/** @param {Recorder} recorder */
function install(recorder) {
  defineProperty(globalThis, '__ajaxtrace', { value: probesOf(recorder) });
}

module.exports = { Recorder, Resumable, estimateProbeCost, install };
