'use strict';
// The recorder of a page, which knows on whose behalf even hidden code runs.
//
// Hidden code's `await` passes no hook. But all microtasks follow from the task before them, so they are
// that task's.

const { LibraryTime } = require('../page/library-time.js');
const { Task } = require('../page/task.js');
const { Turns } = require('../page/turns.js');
const { isTraced } = require('../rewritten/evidence.js');
const { Recorder } = require('../rewritten/recorder.js');

/** @typedef {import('../page/turns.js').Context} Context */

const { apply } = Reflect;

class PageRecorder extends Recorder {
  turns = new Turns(this.stack, this.records);
  libraries = new LibraryTime(this.turns);
  /** The same for as long as one task and its microtasks last. */
  task = 0;
  /** @type {() => Event | undefined} */
  currentEvent = () => undefined;
  /** @type {(event: Event) => Context} */
  contextOf = () => this.turns.fresh();
  /** @type {() => Context | undefined} */
  loading = () => undefined;
  /** @type {import('../page/frames.js').Frames | undefined} */
  frames;
  /** @type {Context | undefined} Of the traced calls that are running. */
  #running;
  /** @type {Context | undefined} Of the callback that is. */
  #scoped;
  /** @type {Context | undefined} Of the task. */
  #ambient;
  /** @type {Event | undefined} That the task's context is of. */
  #event;
  /** The first caller is the traced function that is being entered. */
  #findCaller = () => this.bundles.findCaller(1);

  /** @returns {Context | undefined} That of the task, as far as it is known. */
  ofTask() {
    const event = this.currentEvent();
    // An event that running code dispatches is that code's. One that follows another is not.
    const isNested = this.#ambient !== undefined && (this.#event === undefined || this.#event.eventPhase !== 0);
    if (event === undefined || event === this.#event || isNested) return this.#ambient;
    if (this.#ambient === undefined) this.libraries.mark(this.startOf(event));
    const context = this.contextOf(event);
    this.adopt(context, true);
    this.#event = event;
    return context;
  }

  /** @type {(event: Event) => number} When the event's listeners may have begun. */
  startOf = () => this.records.now();

  /** @returns {Context} The running code's. */
  here() {
    const context = (this.stack.top !== null ? this.#running : this.#scoped) ?? this.#ofEvent() ?? this.ofTask();
    if (context === undefined) this.libraries.mark();
    return this.adopt(context ?? this.loading() ?? this.turns.fresh());
  }

  /** A task may be nobody's, and an event in it still be somebody's. */
  #ofEvent() {
    return this.#event !== undefined && this.#event === this.currentEvent() ? this.contextOf(this.#event) : undefined;
  }

  /** @param {Context} context It has a part in this task. @param {boolean} [isCause] Whether the task is for it. */
  adopt(context, isCause) {
    const ambient = this.#ambient;
    if (ambient === undefined) this.frames?.finish();
    if (ambient === undefined || (isCause && ambient.flow === context.flow)) this.#ambient = context;
    else if (ambient.flow !== context.flow && ambient.name !== 'microtask') this.#ambient = this.turns.fresh('microtask');
    this.#task.goOn();
    return context;
  }

  #task = new Task((isLast) => {
    if (this.isLive) this.libraries.end();
    if (!isLast) return;
    this.#ambient = this.#event = undefined;
    this.task++;
    if (this.isLive) this.idle();
  });

  /** @param {Context} context @param {Function} callback @param {unknown} self @param {unknown[]} args */
  run(context, callback, self, args) {
    if (!this.isLive) return apply(callback, self, args);
    if (this.#ambient !== undefined) this.libraries.end();
    this.#scoped = this.adopt(context);
    this.libraries.mark();
    try {
      return apply(callback, self, args);
    } finally {
      this.#scoped = undefined;
      if (this.isLive) this.libraries.end(context, () => (isTraced(callback) ? undefined : ''));
    }
  }

  /** @param {Context} reply It has come, or some of its body has. */
  replied(reply) {
    if (!this.isLive) return;
    if (this.#ambient === undefined) this.libraries.mark();
    this.turns.act(this.adopt(reply, true));
  }

  /** @returns {number} The token of what a request should be put beneath. With 0, its trigger has been told. */
  causeOfRequest() {
    const context = this.turns.beneath(this.here());
    this.turns.show(context);
    if (context.cause === 0) this.turns.announce(context);
    return context.reply || context.cause;
  }

  /** @override @param {number} id */
  openRoot(id) {
    const context = (this.#running = this.here());
    this.libraries.calls(context, id, this.#findCaller);
    return this.turns.enterRoot(id, context);
  }

  /** @override */
  idle() {
    this.libraries.mark();
    super.idle();
  }

  /** @override @param {import('../rewritten/recorder.js').Resumable} call */
  suspend(call) {
    if (call.path !== null) call.context = this.#running;
    super.suspend(call);
  }

  /** @override @param {import('../rewritten/recorder.js').Resumable} call */
  resume(call) {
    if (call.path === null && call.context !== undefined && this.stack.top === null && this.isLive) {
      const around = this.#scoped ?? this.ofTask();
      if (around === undefined) this.libraries.mark();
      const context = around?.flow === call.context.flow ? around : { ...call.context, cause: call.token, reply: 0 };
      this.#running = this.adopt(context);
      this.libraries.calls(context, call.id, this.#findCaller);
      this.turns.act(context);
    }
    super.resume(call);
  }
}

module.exports = { PageRecorder };
