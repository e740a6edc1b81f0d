'use strict';
// Whose turn it is in a page, and whose the work is that waits for a timer, a frame or a queue.
//
// Such work may serve several actions at once, as a render does. So it stays with the flow that asked
// for it only if no other flow has acted meanwhile.

const { Kind, Tag } = require('../shared/protocol.js');

/** A flow follows timers and frames for so long in all. Beyond that they are a loop, or a reminder. */
const MAX_WAIT_MILLIS = 1000;
const FRAME_MILLIS = 16;
/** ajaxtrace waits for any flow for a little longer than the first, and at most the others for a paint and a load. */
const SHORT_MILLIS = 100;
const PAINT_MILLIS = 2000;
const LOAD_MILLIS = 10_000;
const NOTICEABLE_DELAY_NANOS = 1e6;

/**
 * What the running code goes on from.
 * @typedef {object} Context
 * @property {Flow} flow
 * @property {string} name Of its trigger, or empty.
 * @property {string} element
 * @property {number} cause The token of a call or a request, or 0 for the trigger itself.
 * @property {number} reply
 * @property {number} waited Milliseconds, for timers and frames.
 */

/** @typedef {{context: Context, turnovers: number, isFollowed: boolean}} Deferred */

class Flow {
  /** @type {import('./frames.js').Frames | undefined} Only an action or a load waits for a paint. */
  frames;
  /** @type {Context | undefined} Once it has a record. */
  first;
  /** The same for the events of one press of a button or a key. */
  press = {};
  /** When its user acted, by the page's clock, and for how long the event then waited, by ours. */
  stamp = 0;
  /** @type {[from: number, to: number]} */
  delay = [0, 0];
  /** When its last timer is due. */
  until = 0;
  isLoading = false;

  /** @param {number} token */
  constructor(token) {
    this.token = token;
  }
}

class Turns {
  turnovers = 0;
  /** @type {Flow | undefined} The last to act. */
  #flow;
  /** @type {Set<Deferred>} Microtasks and messages, which nothing can cancel. */
  #queued = new Set();
  #stack;
  #records;

  /** @param {import('../shared/stack.js').Stack} stack @param {import('../shared/records.js').Records} records */
  constructor(stack, records) {
    this.#stack = stack;
    this.#records = records;
    this.now = records.now;
  }

  /** @param {string} [name] @param {number} [token] @returns {Context} That of a new flow. */
  fresh(name = '', token = this.#stack.newToken()) {
    return { flow: new Flow(token), name, element: '', cause: 0, reply: 0, waited: 0 };
  }

  /** @param {Context} context @returns {Context} For work that the running code asks for. */
  beneath(context) {
    const cause = this.#stack.nameInnermost();
    return cause === 0 ? context : { ...context, cause, reply: 0 };
  }

  /** It may have changed what a library will render. @param {Context} context */
  act({ flow }) {
    if (flow !== this.#flow) this.turnovers++;
    this.#flow = flow;
    if (flow.first) flow.frames?.watch(flow);
  }

  /**
   * @param {Context} context The running code's.
   * @param {number | 'frame' | 'queue'} wait A timer's milliseconds.
   * @param {number} [id] Of the function that is to run, if it is traced.
   * @returns {Deferred}
   */
  defer(context, wait, id) {
    const millis = wait === 'queue' ? 0 : Math.max(wait === 'frame' ? 0 : wait || 0, FRAME_MILLIS);
    let isLoop = false;
    for (let path = this.#stack.top; path !== null && millis > 0; path = path.parent) isLoop ||= path.id === id;
    const waited = isLoop ? Infinity : context.waited + millis;
    const isFollowed = wait === 'queue' || waited <= MAX_WAIT_MILLIS;
    if (isFollowed) this.act(context);
    const deferred = { context: { ...(isFollowed ? this.beneath(context) : context), waited }, turnovers: this.turnovers, isFollowed };
    if (wait === 'queue') this.#queued.add(deferred);
    if (isFollowed && millis > SHORT_MILLIS) {
      context.flow.until = Math.max(context.flow.until, this.now() + (millis + SHORT_MILLIS) * 1e6);
      this.expect(context.flow);
    }
    return deferred;
  }

  /** @param {Deferred} deferred It will never run. */
  drop(deferred) {
    this.#queued.delete(deferred);
  }

  /**
   * @param {Deferred} deferred It runs now.
   * @param {string} name Of the trigger that it has if it is nobody's.
   * @param {boolean} [isOwn] Whether it is known to do only the work of the call that gave it.
   * @returns {Context}
   */
  due(deferred, name, isOwn) {
    const { context } = deferred;
    this.#queued.delete(deferred);
    let isAlone = deferred.turnovers === this.turnovers;
    for (const other of this.#queued) isAlone &&= other.context.flow === context.flow;
    if ((isAlone || isOwn) && deferred.isFollowed) return context;
    return { ...this.fresh(name), waited: context.waited };
  }

  /** Before a record that has no cause. @param {Context} context */
  announce({ flow, name, element }) {
    if (name !== '') this.#records.notes.handled({ token: flow.token, name, element });
  }

  /** Before a root call or a request. @param {Context} context */
  show(context) {
    const { flow } = context;
    const isFirst = !flow.first;
    flow.first ??= context;
    // A round of a loop may wait a little too, as for its render, once it has more than hidden code.
    if (isFirst) context.waited = Math.min(context.waited, MAX_WAIT_MILLIS - SHORT_MILLIS);
    const [from, to] = flow.delay;
    if (isFirst && to - from >= NOTICEABLE_DELAY_NANOS) this.spent(context, Kind.WAIT, 'queue', from, to);
    this.act(context);
  }

  /** @param {number} id Of a function that no traced one called. @param {Context} context */
  enterRoot(id, context) {
    const { cause, reply } = context;
    this.show(context);
    if (cause === 0) this.announce(context);
    const path = this.#stack.enterTimed(id, cause === 0 ? Tag.ENTER : Tag.CALLBACK);
    if (cause !== 0) {
      this.#records.addToken(cause);
      this.#records.addToken(reply);
    }
    return path;
  }

  /** @param {Context} context @param {number} kind @param {string} name @param {number} from @param {number} to */
  spent(context, kind, name, from, to, busy = to - from) {
    const { cause, reply } = context;
    if (cause === 0) this.announce(context);
    const [ago, duration] = [this.now() - from, to - from].map((nanos) => Math.max(0, Math.round(nanos)));
    this.#records.notes.spent({ kind, cause, reply, name, ago, duration, busy: Math.max(0, Math.round(busy)) });
  }

  /** @param {Flow} flow @param {boolean} isLoading */
  awaitLoad(flow, isLoading) {
    flow.isLoading = isLoading;
    this.expect(flow);
  }

  /** Has ajaxtrace wait for a flow's timers, messages, paint and load, so that it is shown whole. @param {Flow} flow */
  expect(flow) {
    // A library's task says nothing until it has ended.
    const forTask = [...this.#queued].some(({ context }) => context.flow === flow) ? MAX_WAIT_MILLIS : 0;
    const millis = flow.isLoading ? LOAD_MILLIS : flow.frames?.isAwaitedBy(flow) ? PAINT_MILLIS : forTask;
    this.#records.notes.expected({ token: flow.token, within: Math.round(Math.max(flow.until - this.now(), millis * 1e6)) });
    this.#records.flush();
  }
}

module.exports = { Flow, Turns };
