'use strict';
// Keeps a page's later work with the flow that asked for it: promises, timers, frames and messages.

const { Ports } = require('../page/ports.js');
const { intercept } = require('../rewritten/callbacks.js');
const { idOf, isTraced } = require('../rewritten/evidence.js');

/** @typedef {import('./recorder.js').PageRecorder} PageRecorder */
/** @typedef {import('../page/turns.js').Context} Context */

const scope = /** @type {any} */ (globalThis);
const { apply } = Reflect;

/** @param {PageRecorder} recorder */
function followPromises(recorder) {
  const { turns } = recorder;
  /** @param {unknown} callback @param {Context} giver */
  function tied(callback, giver) {
    if (typeof callback !== 'function') return callback;
    const [task, turnovers] = [recorder.task, turns.turnovers];
    return (/** @type {unknown[]} */ ...args) => {
      if (!recorder.isLive) return apply(callback, undefined, args);
      const settler = recorder.ofTask();
      const isOwn = task === recorder.task ? turnovers === turns.turnovers : settler === undefined || settler.flow === giver.flow;
      // A library's callback may be a queue's, which does the work of all who have acted since.
      if (!isOwn && !isTraced(callback)) return recorder.run(turns.fresh('microtask'), callback, undefined, args);
      const reply = settler?.flow === giver.flow ? settler.reply : 0;
      const context = reply === 0 ? giver : { ...giver, cause: giver.cause || reply, reply };
      return recorder.run(context, callback, undefined, args);
    };
  }
  intercept(Promise.prototype, 'then', (then, promise, args) => {
    if (!recorder.isLive) return apply(then, promise, args);
    const giver = turns.beneath(recorder.here());
    return apply(then, promise, args.map((callback) => tied(callback, giver)));
  });
}

/** @param {PageRecorder} recorder */
function followTimers(recorder) {
  const { turns } = recorder;
  /**
   * @param {string} method
   * @param {string} name Of the trigger, if the work is nobody's.
   * @param {(delay: unknown) => number | 'frame' | 'queue'} waitOf
   */
  const follow = (method, name, waitOf) => intercept(scope, method, (original, self, args) => {
    const [callback] = args;
    if (!recorder.isLive || typeof callback !== 'function') return apply(original, self, args);
    const isOwn = recorder.isGiving(callback);
    const wait = waitOf(args[1]);
    const deferred = turns.defer(recorder.here(), wait, wait === 'queue' || recorder.stack.top === null ? undefined : idOf(callback));
    args[0] = /** @this {unknown} @param {unknown[]} given */ function (...given) {
      if (name === 'frame') recorder.frames?.began();
      return recorder.run(turns.due(deferred, name, isOwn), callback, this, given);
    };
    const id = apply(original, self, args);
    if (name === 'frame') recorder.frames?.requested(deferred.context.flow);
    return id;
  });
  // Any other value could run the page's code as it is made a number.
  const millisOf = (/** @type {unknown} */ delay = 0) => (typeof delay === 'number' ? delay : Infinity);
  follow('setTimeout', 'timer', millisOf);
  follow('setInterval', 'timer', () => Infinity);
  follow('requestAnimationFrame', 'frame', () => 'frame');
  follow('queueMicrotask', 'microtask', () => 'queue');
}

/** @param {PageRecorder} recorder @param {WeakMap<object, Context>} contexts By event, for this to add to. */
function followPorts(recorder, contexts) {
  const ports = new Ports(recorder.turns);
  const { addEventListener } = EventTarget.prototype;
  const properties = ['port1', 'port2'].map((name) => /** @type {any} */ (Object.getOwnPropertyDescriptor(MessageChannel.prototype, name)));
  const getters = properties.map(({ get }) => get);
  /** @param {Event} event */
  function received(event) {
    const context = event.isTrusted && recorder.isLive && ports.received(/** @type {object} */ (event.target));
    if (!context) return;
    contexts.set(event, context);
    recorder.libraries.mark();
  }
  properties.forEach((property, at) => {
    intercept(property, 'get', (get, channel) => {
      const [first, second] = getters.map((getter) => apply(getter, channel, []));
      // Such a listener does not start the port.
      if (ports.pair(first, second)) [first, second].forEach((port) => apply(addEventListener, port, ['message', received]));
      return apply(get, channel, []);
    });
    Object.defineProperty(MessageChannel.prototype, `port${at + 1}`, property);
  });
  intercept(MessagePort.prototype, 'postMessage', (post, port, args) => {
    apply(post, port, args);
    if (recorder.isLive) ports.posted(port, () => recorder.here());
  });
  intercept(MessagePort.prototype, 'close', (close, port, args) => {
    apply(close, port, args);
    ports.closed(port);
  });
}

module.exports = { followPorts, followPromises, followTimers };
