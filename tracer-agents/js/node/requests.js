'use strict';
// Reports each attempt at a request: its start, its socket, its reply and its end.
// `http.js`, `http2.js` and `fetch.js` find those moments in Node's clients.

const { randomBytes } = require('node:crypto');
const { channel } = require('node:diagnostics_channel');
const { followFetch } = require('./fetch.js');
const { followHttp } = require('./http.js');
const { followHttp2 } = require('./http2.js');
const { LISTENING } = require('./mailbox.js');
const { followServers } = require('./server.js');
const { wrap } = require('./wrap.js');

/** One more than ajaxtrace keeps of a URL, so that it can mark the cut. */
const MAX_TARGET = 2049;
const MAX_FIELD = 256;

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
   */
  connected(socket, traceparent, unsent) {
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
   * @param {Guard} guarded
   */
  constructor(mailbox, promises, propagates, undo, guarded) {
    this.mailbox = mailbox;
    this.promises = promises;
    this.guarded = guarded;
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
    const trace = randomBytes(16).toString('hex');
    // The span's id repeats the start of the trace's, which marks the header as ours.
    return `00-${trace}-${trace.slice(0, 16)}-01`;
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
    this.promises.replying(attempt.id);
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
   * Replaces a method until the lease ends.
   * @param {any} object
   * @param {string} name
   * @param {(original: Function) => Function} makeWrapper
   */
  wrap(object, name, makeWrapper) {
    wrap(object, name, makeWrapper, this.#undo);
  }

  /** @param {string} name @param {(message: any) => void} listener */
  subscribe(name, listener) {
    // The undo holds the channel, which Node keeps only weakly.
    const source = channel(name);
    const guardedListener = this.guarded(listener);
    source.subscribe(guardedListener);
    this.#undo.push(() => source.unsubscribe(guardedListener));
  }
}

/**
 * @param {import('./mailbox.js').Mailbox} mailbox
 * @param {import('./promises.js').Promises} promises
 * @param {string[]} propagate
 * @param {(() => void)[]} undo
 * @param {Guard} guarded
 */
function followRequests(mailbox, promises, propagate, undo, guarded) {
  const origins = new Set(propagate.map((origin) => new URL(origin).origin));
  const requests = new Requests(mailbox, promises, (origin) => origins.has(origin), undo, guarded);
  // Wrappers that outlive the lease then change no request.
  undo.push(() => origins.clear());
  followHttp(requests);
  followHttp2(requests);
  followFetch(requests);
  /** @param {number} token @param {() => unknown} work */
  function serving(token, work) {
    mailbox.note({ type: 'bind', token });
    try {
      return work();
    } finally {
      mailbox.note({ type: 'unbind' });
    }
  }
  followServers({ newToken: () => requests.newId(), serving }, requests, true);
  return requests;
}

module.exports = { Attempt, Requests, followRequests };
