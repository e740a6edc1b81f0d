'use strict';
// Reports each attempt at a request: its start, its socket, its reply and its end.
// `http.js`, `http2.js` and `fetch.js` find those moments in Node's clients.

const { OWN_HEADER } = require('../shared/protocol.js');
const { bounded } = require('../shared/text.js');
const { newTraceparent } = require('../shared/traceparent.js');
const { describe } = require('../shared/values.js');
const { Integration } = require('./integration.js');

/** Bun and Deno have a `node:http` of their own, with little of Node's inner workings. */
const IS_NODE = !process.versions.bun && !process.versions.deno;

/** The kernel tells the time of a socket's data in ticks, which may be as long as this. */
const MIN_QUEUED_MILLIS = 10;

/**
 * @typedef {<A extends unknown[]>(step: (...args: A) => void) => (...args: A) => void} Guard
 * @typedef {import('../shared/messages.js').SkipCode} SkipCode
 */

/**
 * How to find a request's caller when none is on the stack: by the running reaction or listener,
 * not at all, or as the caller of an earlier attempt.
 * @typedef {'context' | 'unknown' | Attempt} Cause
 */

/**
 * What differs between an attached program and a launched one, which know callers in their own ways.
 * @typedef {object} Host
 * @property {import('../shared/protocol.js').Notes} notes
 * @property {() => number} newToken Gives 0 once tracing is over.
 * @property {(fields: {token: number, protocol?: number, method: string, origin: string, target: string}, cause: Cause) => void} sent
 * @property {(token: number, status: number) => void} [answered]
 * @property {(token: number, emitter?: object, event?: unknown) => number} listening The listeners of
 *   this request run now, or with 0 nobody's. A callback stands for an emitter. Returns whose did before.
 * @property {(token: number) => void} [replyingThisTurn] Promises settle because of this request, until the microtasks run out.
 * @property {(socket: number) => number} receivedAgo The milliseconds since data last came to a descriptor.
 * @property {() => boolean} isValued Whether a call that `--values` names is running.
 * @property {(code: SkipCode, name: string, reason: string) => void} skip
 */

/** @param {unknown} header */
const textOf = (header) => (header ? String(header) : undefined);

class Attempt {
  #host;
  #isOver = false;
  isConnected = false;

  /** @param {Host} host @param {string} origin */
  constructor(host, origin) {
    this.#host = host;
    this.token = host.newToken();
    this.origin = origin;
  }

  /**
   * @param {import('node:net').Socket | null | undefined} socket
   * @param {unknown} traceparent
   * @param {boolean} isUnsent Whether none of the request has been written yet.
   * @param {unknown} [tracestate]
   */
  connected(socket, traceparent, isUnsent, tracestate) {
    if (this.isConnected || this.#isOver) return;
    this.isConnected = true;
    const { localAddress = '', localPort = 0, remoteAddress = '', remotePort = 0 } = socket ?? {};
    this.#host.notes.connected({
      token: this.token,
      isUnsent,
      socket: [localAddress, localPort, remoteAddress, remotePort],
      traceparent: textOf(traceparent),
      tracestate: textOf(tracestate),
    });
  }

  /** @param {number} status */
  answered(status) {
    if (this.#isOver) return;
    this.#host.answered?.(this.token, status);
    this.#host.notes.answered({ token: this.token, status });
  }

  /** @param {boolean} hasFailed @param {number} [ago] In nanoseconds. */
  completed(hasFailed, ago) {
    if (!this.#isOver) this.#host.notes.completed({ token: this.token, hasFailed, ago });
    this.#isOver = true;
  }
}

/** What the hooks on clients and servers share. */
class Requests {
  #nameFor;
  #undo;
  #hasMentionedBlindness = false;
  beforeServing = () => {};
  /** @type {(request: unknown, work: Function, self: unknown, args: unknown[]) => unknown} For a server's request object. */
  workFor = (_, work, self, args) => work.apply(self, args);
  /** @type {(request: any) => {token: number, isOver: boolean, hasFailed?: boolean} | undefined} */
  exchangeOf = () => undefined;

  /**
   * @param {Host} host
   * @param {import('./scopes.js').Scopes} scopes
   * @param {(origin: string) => string | undefined} nameFor The header in which an origin gets new ids, if any.
   * @param {(() => void)[]} undo
   */
  constructor(host, scopes, nameFor, undo) {
    this.host = host;
    this.scopes = scopes;
    this.#nameFor = nameFor;
    this.#undo = undo;
  }

  /** @param {unknown} method @param {string} origin @param {unknown} target @param {Cause} cause @param {number} [protocol] */
  begin(method, origin, target, cause, protocol) {
    const attempt = new Attempt(this.host, origin);
    this.host.sent({ token: attempt.token, protocol, method: String(method), origin, target: String(target) }, cause);
    return attempt;
  }

  /**
   * Reports a request or a message that has come.
   * @param {Omit<Parameters<Host['notes']['served']>[0], 'token'>} head
   * @returns {number} Its token, or 0 once tracing is over.
   */
  take(head) {
    const token = this.host.newToken();
    if (token === 0) return 0;
    this.beforeServing();
    this.scopes.arrived(token);
    this.host.notes.served({ token, ...head });
    return token;
  }

  /** @param {number} token @param {number} status */
  finish(token, status) {
    this.scopes.open.delete(token);
    this.host.notes.finished({ token, status });
  }

  /** The last holds, as a router may try several. @param {unknown} request @param {unknown} route */
  routed(request, route) {
    const exchange = typeof route === 'string' && this.exchangeOf(request);
    if (exchange && !exchange.isOver) this.host.notes.routed({ token: exchange.token, route });
  }

  /** The first holds, as a handler of errors may throw in turn. @param {unknown} request @param {unknown} thrown */
  failed(request, thrown) {
    const exchange = this.exchangeOf(request);
    if (!exchange || exchange.isOver || exchange.hasFailed) return;
    exchange.hasFailed = true;
    this.host.notes.raised({ token: exchange.token, ...describe(thrown, false) });
  }

  /** Tells how long a request had lain unread. @param {number} token @param {any} socket */
  queued(token, socket) {
    const millis = this.host.receivedAgo(socket._handle?.fd);
    if (millis > MIN_QUEUED_MILLIS) this.host.notes.queued({ token, duration: millis * 1e6, name: 'event loop' });
  }

  mentionBlindness() {
    if (this.#hasMentionedBlindness) return;
    this.#hasMentionedBlindness = true;
    const reason = "some of the application is not traced, so its queues cannot be told from the framework's awaits; trace all of it, with --mute off";
    this.host.skip('ambiguous', 'the requests of some calls that Next.js or NestJS makes', reason);
  }

  /**
   * @param {{socket?: any, method?: string, url?: string, headers?: import('node:http').IncomingHttpHeaders}} request
   * @param {{knowsSockets: boolean, isMultiplexed?: boolean}} connection
   */
  takeRequest(request, { knowsSockets, isMultiplexed }) {
    const { remoteAddress, remotePort, localAddress, localPort, encrypted } = request.socket ?? {};
    const { traceparent, tracestate, [OWN_HEADER]: ours } = request.headers ?? {};
    return this.take({
      isMultiplexed,
      isSecure: Boolean(encrypted),
      socket: knowsSockets ? [remoteAddress, remotePort, localAddress, localPort] : undefined,
      method: String(request.method ?? ''),
      target: String(request.url ?? ''),
      traceparent: String(traceparent ?? ours ?? ''),
      tracestate: String((traceparent && tracestate) ?? ''),
    });
  }

  /**
   * The header that an attempt is to get if it has no `traceparent`.
   * @param {Attempt} attempt
   * @returns {[string, string] | undefined}
   */
  headerFor({ origin }) {
    const name = this.#nameFor(origin);
    return name ? [name, newTraceparent(require('node:crypto').webcrypto)] : undefined;
  }

  /**
   * Runs listeners as their request's.
   * @param {Attempt | undefined} attempt
   * @param {Function} emit
   * @param {object} emitter
   * @param {unknown[]} args
   */
  emitFor(attempt, emit, emitter, args) {
    if (!attempt) return emit.apply(emitter, args);
    const outer = this.host.listening(attempt.token, emitter, args[0]);
    try {
      return emit.apply(emitter, args);
    } finally {
      this.host.listening(outer);
    }
  }

  /**
   * Runs the callback that an operation was given as that operation's.
   * @param {Attempt | undefined} attempt @param {Function} callback @param {unknown} self @param {unknown[]} args
   */
  callBack(attempt, callback, self, args) {
    return this.emitFor(attempt, () => callback.apply(self, args), callback, []);
  }

  /**
   * Hooks that last until the lease ends.
   * @param {string} lost What is not seen without them.
   * @param {string} library
   */
  integration(lost, library) {
    const { bun, deno, node } = process.versions;
    const release = bun ? `Bun ${bun}` : deno ? `Deno ${deno}` : `Node ${node}`;
    const integration = new Integration((cause) => this.host.skip('unknown_release', lost, `ajaxtrace's hooks do not fit ${library} in ${release}: ${bounded(cause, 256)}`));
    this.#undo.push(() => integration.remove());
    return integration;
  }
}

module.exports = { IS_NODE, Attempt, Requests };
