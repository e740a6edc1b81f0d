'use strict';
// Reports each attempt at a request: its start, its socket, its reply and its end.
// `http.js`, `http2.js` and `fetch.js` find those moments in Node's clients.

const { Integration } = require('./integration.js');
const { LISTENING } = require('./mailbox.js');

/** Bun and Deno have a `node:http` of their own, with little of Node's inner workings. */
const IS_NODE = !process.versions.bun && !process.versions.deno;

/** One more than ajaxtrace keeps of a URL, so that it can mark the cut. */
const MAX_TARGET = 2049;
const MAX_FIELD = 256;
/** One more than ajaxtrace passes on. */
const MAX_TRACESTATE = 513;

/**
 * @typedef {<A extends unknown[]>(step: (...args: A) => void) => (...args: A) => void} Guard
 * @typedef {Pick<import('./mailbox.js').Mailbox, 'note' | 'context'>} Notes
 */

/**
 * How to find a request's caller when none is on the stack: by the running reaction or listener,
 * not at all, or as the caller of an earlier attempt.
 * @typedef {'context' | 'unknown' | Attempt} Cause
 */

/** @param {unknown} value @param {number} limit */
const text = (value, limit) => String(value).slice(0, limit).toWellFormed();

/**
 * What a request's headers say besides its ids, unless that is only that it is sampled.
 * @param {unknown} traceparent @param {unknown} tracestate
 */
function traceContext(traceparent, tracestate) {
  if (!traceparent || (!tracestate && String(traceparent).endsWith('-01'))) return undefined;
  return { traceparent: text(traceparent, MAX_FIELD), tracestate: tracestate ? text(tracestate, MAX_TRACESTATE) : undefined };
}

class Attempt {
  #mailbox;
  #isOver = false;
  isConnected = false;

  /** @param {Notes} mailbox @param {number} id @param {string} origin */
  constructor(mailbox, id, origin) {
    this.#mailbox = mailbox;
    this.id = id;
    this.origin = origin;
  }

  /**
   * @param {import('node:net').Socket | null | undefined} socket
   * @param {unknown} traceparent
   * @param {boolean} unsent Whether none of the request has been written yet.
   * @param {unknown} [tracestate]
   */
  connected(socket, traceparent, unsent, tracestate) {
    if (this.isConnected || this.#isOver) return;
    this.isConnected = true;
    const { localAddress, localPort, remoteAddress, remotePort } = socket ?? {};
    const known = localAddress && localPort && remoteAddress && remotePort;
    this.#mailbox.note({
      type: 'connected',
      id: this.id,
      socket: known ? [localAddress, localPort, remoteAddress, remotePort] : undefined,
      traceparent: traceparent ? text(traceparent, MAX_FIELD) : undefined,
      unsent,
    });
    const context = traceContext(traceparent, tracestate);
    if (context) this.#mailbox.note({ type: 'context', id: this.id, ...context });
  }

  /** @param {number} status */
  answered(status) {
    if (!this.#isOver) this.#mailbox.note({ type: 'answered', id: this.id, status });
  }

  /** @param {boolean} failed */
  completed(failed) {
    if (!this.#isOver) this.#mailbox.note({ type: 'completed', id: this.id, failed });
    this.#isOver = true;
  }
}

/** What the clients' hooks share. */
class Requests {
  #lastId = 0;
  #propagates;
  #undo;

  /**
   * @param {Notes} mailbox
   * @param {Pick<import('./promises.js').Promises, 'lineage' | 'replying' | 'replyingThisTurn'>} promises
   * @param {(origin: string) => boolean} propagates
   * @param {(() => void)[]} undo
   * @param {(name: string, reason: string) => void} skipped
   */
  constructor(mailbox, promises, propagates, undo, skipped) {
    this.mailbox = mailbox;
    this.promises = promises;
    this.skipped = skipped;
    this.#propagates = propagates;
    this.#undo = undo;
  }

  /** @param {unknown} method @param {string} origin @param {unknown} target @param {Cause} cause */
  begin(method, origin, target, cause) {
    const attempt = new Attempt(this.mailbox, this.newId(), origin);
    this.mailbox.note({
      type: 'sent',
      id: attempt.id,
      method: text(method, 32),
      origin: text(origin, MAX_FIELD),
      target: text(target, MAX_TARGET),
      lineage: cause === 'context' ? this.promises.lineage() : undefined,
      after: cause instanceof Attempt ? cause.id : undefined,
    });
    return attempt;
  }

  /**
   * A new `traceparent`, if the attempt's origin is to get one.
   * @param {Attempt} attempt
   */
  traceparentFor({ origin }) {
    if (!this.#propagates(origin)) return undefined;
    const trace = require('node:crypto').randomBytes(16).toString('hex');
    // The span's id repeats the start of the trace's, which marks the header as ours.
    return `00-${trace}-${trace.slice(0, 16)}-01`;
  }

  /**
   * The header that an attempt is to get if it has no `traceparent`.
   * @param {Attempt} attempt
   * @returns {[string, string] | undefined}
   */
  headerFor(attempt) {
    const traceparent = this.traceparentFor(attempt);
    return traceparent ? ['traceparent', traceparent] : undefined;
  }

  /**
   * Runs listeners with their request's id in the mailbox.
   * @param {Attempt | undefined} attempt
   * @param {Function} emit
   * @param {object} emitter
   * @param {unknown[]} args
   */
  emitFor(attempt, emit, emitter, args) {
    if (!attempt) return emit.apply(emitter, args);
    const { context } = this.mailbox;
    const outer = context[LISTENING];
    context[LISTENING] = attempt.id;
    this.promises.replying(attempt.id, emitter, args[0]);
    try {
      return emit.apply(emitter, args);
    } finally {
      context[LISTENING] = outer;
      this.promises.replying(outer);
    }
  }

  newId() {
    return ++this.#lastId;
  }

  /**
   * Hooks that last until the lease ends.
   * @param {string} lost What is not seen without them.
   * @param {string} library
   */
  integration(lost, library) {
    const { bun, deno, node } = process.versions;
    const release = bun ? `Bun ${bun}` : deno ? `Deno ${deno}` : `Node ${node}`;
    const integration = new Integration((cause) => this.skipped(lost, `ajaxtrace's hooks do not fit ${library} in ${release}: ${text(cause, MAX_FIELD)}`));
    this.#undo.push(() => integration.remove());
    return integration;
  }
}

module.exports = { IS_NODE, Attempt, Requests, traceContext };
