'use strict';
// The style, layout and paint that an action waits for.
//
// No browser tells a page of those. So the last callback of a frame has style and layout done, as the
// browser would next, and the first task after it ends the paint.

const { Kind } = require('../shared/protocol.js');

/** A later frame that takes less has had nothing to draw. */
const TRIFLE_NANOS = 200e3;
/** Event Timing rounds to twice this. */
const ROUNDING_NANOS = 4e6;

/** @typedef {import('./turns.js').Flow} Flow */

/**
 * A window's own functions, which its page has not replaced.
 * @typedef {object} View
 * @property {(callback: () => void) => number} requestFrame
 * @property {(id: number) => void} cancelFrame
 * @property {() => boolean} isHidden
 * @property {() => boolean} isLoading
 * @property {() => unknown} style
 * @property {() => unknown} layout
 * @property {(work: () => void) => void} soon In the next task.
 * @property {() => number} pageTime
 * @property {() => boolean} isLive
 */

class Frames {
  /** @type {Set<Flow>} Those that have acted since the last frame. */
  #flows = new Set();
  #request = 0;
  /** Whether the page's callbacks of the awaited frame have begun. */
  #isInFrame = false;
  /** @type {Flow | undefined} It has asked for the frame after that. */
  #next;
  /** @type {{flows: Flow[], times: number[]} | undefined} */
  #painting;
  /** @type {{flow: Flow, painted: number} | undefined} The last action, until the display has shown it. */
  #presenting;
  /** @type {WeakSet<Flow>} */
  #painted = new WeakSet();
  #turns;
  #view;

  /** @param {import('./turns.js').Turns} turns @param {View} view */
  constructor(turns, view) {
    this.#turns = turns;
    this.#view = view;
  }

  /** @param {Flow} flow */
  isAwaitedBy(flow) {
    return this.#flows.has(flow);
  }

  /** @param {Flow} flow It has acted. */
  watch(flow) {
    if (this.#flows.has(flow) || this.#view.isHidden()) return;
    this.#flows.add(flow);
    this.#request ||= this.#view.requestFrame(this.#render);
    this.#turns.expect(flow);
  }

  /** @param {Flow} flow It has just asked for a frame, whose callbacks ours must follow. */
  requested(flow) {
    if (this.#isInFrame && flow.frames === this && flow.first) this.#next = flow;
    if (this.#isInFrame || this.#request === 0) return;
    this.#view.cancelFrame(this.#request);
    this.#request = this.#view.requestFrame(this.#render);
  }

  /** One of the page's callbacks for a frame begins. */
  began() {
    this.#isInFrame = this.#request !== 0;
  }

  #render = () => {
    const [flows, view, { now }] = [[...this.#flows], this.#view, this.#turns];
    this.#request = 0;
    this.#isInFrame = false;
    if (!view.isLive()) return;
    this.finish();
    const times = [now(), (view.style(), now()), (view.layout(), now())];
    this.#flows.clear();
    this.#painting = { flows, times };
    view.soon(this.finish);
    if (this.#next) this.watch(this.#next);
    this.#next = undefined;
  };

  /** The paint is over, if there was one: other code is about to run. */
  finish = () => {
    if (!this.#painting || !this.#view.isLive()) return;
    const [{ flows, times: [began, styled, laidOut] }, turns] = [this.#painting, this.#turns];
    const [last, painted] = [flows[flows.length - 1], turns.now()];
    this.#painting = undefined;
    const isOwn = flows.every(({ press }) => press === last.press);
    const isFirst = isOwn && last.stamp !== 0 && !this.#painted.has(last);
    flows.forEach((flow) => this.#painted.add(flow));
    if (isFirst) this.#presenting = { flow: last, painted };
    if (isFirst || painted - began >= TRIFLE_NANOS) {
      const context = isOwn && last.first ? { ...last.first, cause: 0, reply: 0 } : turns.fresh('frame');
      turns.spent(context, Kind.LAYOUT, 'style', began, styled);
      turns.spent(context, Kind.LAYOUT, 'layout', styled, laidOut);
      turns.spent(context, Kind.PAINT, 'paint', laidOut, painted);
    }
    flows.forEach((flow) => turns.expect(flow));
  };

  /** @param {{startTime: number, duration: number}} entry Of Event Timing, which knows when the display had the frame. */
  timed({ startTime, duration }) {
    const [{ flow, painted = 0 } = {}, turns] = [this.#presenting, this.#turns];
    if (flow?.stamp !== startTime || !flow.first || !this.#view.isLive()) return;
    this.#presenting = undefined;
    const shown = turns.now() - (this.#view.pageTime() - startTime - duration) * 1e6;
    if (shown - painted <= ROUNDING_NANOS) return;
    turns.spent({ ...flow.first, cause: 0, reply: 0 }, Kind.PAINT, 'present', painted, shown);
    turns.expect(flow);
  }
}

/**
 * @param {any} window Before its page has changed it, or behind an Xray wrapper.
 * @param {Pick<View, 'soon' | 'isLive'>} host
 * @returns {View}
 */
function viewOf(window, host) {
  /** @param {any} type @param {string} name @param {unknown} self */
  const getter = (type, name, self) => /** @type {any} */ (Object.getOwnPropertyDescriptor(type.prototype, name)).get.bind(self);
  const { document, performance, Document, Element } = window;
  const root = getter(Document, 'documentElement', document);
  const { getBoundingClientRect } = Element.prototype;
  return {
    ...host,
    requestFrame: window.requestAnimationFrame.bind(window),
    cancelFrame: window.cancelAnimationFrame.bind(window),
    isHidden: getter(Document, 'hidden', document),
    isLoading: () => document.readyState !== 'complete',
    style: Document.prototype.getAnimations.bind(document),
    layout: () => root() && Reflect.apply(getBoundingClientRect, root(), []),
    pageTime: performance.now.bind(performance),
  };
}

module.exports = { Frames, viewOf };
