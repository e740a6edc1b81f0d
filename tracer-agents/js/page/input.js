'use strict';
// Gives each event its flow, and names its element. The events of one press share a flow.

const { bounded } = require('../shared/text.js');
const { Frames } = require('./frames.js');

/** Each of these begins a task of input. The browser makes its followers in that same task. */
const LEADERS = ['pointerdown', 'pointerup', 'keydown', 'keyup'];
const FOLLOWERS = /^(mouse(down|up)|touch(start|end)|(aux|dbl)?click|contextmenu|keypress|(before)?input|change|submit|focus(in|out)?|blur)$/;
/** With these a library may change the page, and call nothing of the application's. */
const CHANGES = ['click', 'input', 'change', 'submit'];
const LOADING = ['readystatechange', 'DOMContentLoaded', 'load', 'pageshow'];
const CONTROLS = 'a,button,input,select,textarea,label,summary,[role=button]';
const IDS = ['id', 'data-testid', 'data-test-id', 'data-test', 'data-cy'];
const MAX_NAME = 64;
const { apply } = Reflect;

/** @typedef {import('./turns.js').Context} Context */

class Input {
  /** @type {WeakMap<object, Context>} By event. */
  #contexts = new WeakMap();
  /** @type {Context | undefined} Until the leader's task is over. */
  #leader;
  #press = {};
  #window;
  #document;
  #turns;
  #view;
  #load;
  #dom;

  /**
   * @param {any} window
   * @param {import('./turns.js').Turns} turns
   * @param {import('./frames.js').View} view
   * @param {() => Context | undefined} load Its document's, while that is loading.
   */
  constructor(window, turns, view, load) {
    const { prototype } = window.Element;
    this.#window = window;
    this.#document = window.document;
    this.#turns = turns;
    this.#view = view;
    this.#load = load;
    this.#dom = { closest: prototype.closest, attribute: prototype.getAttribute, tag: Object.getOwnPropertyDescriptor(prototype, 'localName')?.get };
    this.frames = new Frames(turns, view);
  }

  /**
   * @param {(event: any, isChange: boolean) => void} onInput Hears of it before the page does.
   * @param {() => void} [onLoaded] The page has loaded, or its user has begun to act.
   * @returns {() => void} Stops it.
   */
  listen(onInput, onLoaded) {
    const [window, turns] = [this.#window, this.#turns];
    let load = this.#view.isLoading() ? this.#load()?.flow : undefined;
    if (load) turns.awaitLoad(load, true);
    const loaded = () => {
      if (!load || !this.#view.isLive()) return;
      turns.awaitLoad(load, false);
      load = undefined;
      onLoaded?.();
    };
    /** @param {any} event */
    const listener = (event) => {
      if (event.type === 'pageshow') return this.#view.soon(loaded);
      if (event.isTrusted) loaded();
      onInput(event, CHANGES.includes(event.type));
    };
    const types = [...LEADERS, ...CHANGES, 'pageshow'];
    const remove = window.removeEventListener.bind(window);
    // The last argument is Firefox's, for events that scripts make.
    types.forEach((type) => window.addEventListener(type, listener, { capture: true, passive: true }, true));
    const observer = new window.PerformanceObserver((/** @type {any} */ list) => {
      for (const entry of list.getEntries()) this.frames.timed(entry);
    });
    observer.observe({ type: 'event', durationThreshold: 16 });
    return () => {
      types.forEach((type) => remove(type, listener, true));
      observer.disconnect();
    };
  }

  /** Never by its text or its value, which a user may have typed. @param {any} target */
  #nameOf(target) {
    const { closest, attribute, tag } = this.#dom;
    if (target?.nodeType !== 1) return '';
    const element = apply(closest, target, [CONTROLS]) ?? target;
    const name = String(apply(/** @type {Function} */ (tag), element, []));
    for (const key of IDS) {
      const value = apply(attribute, element, [key]);
      if (value) return bounded(key === 'id' ? `${name}#${value}` : `${name}[${key}=${value}]`, MAX_NAME);
    }
    return bounded(name, MAX_NAME);
  }

  /** @param {any} event @returns {Context} */
  contextOf(event) {
    let context = this.#contexts.get(event);
    if (context === undefined) {
      const name = bounded(String(event.type), MAX_NAME);
      const { flow } = this.#sharing(event, name) ?? this.#begin(event, name);
      context = { flow, name, element: this.#nameOf(event.composedPath()[0]), cause: 0, reply: 0, waited: 0 };
      this.#contexts.set(event, context);
    }
    return context;
  }

  /** @param {any} event @param {string} name */
  #sharing({ isTrusted, target }, name) {
    if (isTrusted && FOLLOWERS.test(name)) return this.#leader;
    const isOfDocument = target === this.#document || target === this.#window;
    return isTrusted && isOfDocument && LOADING.includes(name) ? this.#load() : undefined;
  }

  /** @param {any} event @param {string} name */
  #begin({ isTrusted, timeStamp }, name) {
    const context = this.#turns.fresh(name);
    const { flow } = context;
    if (!LEADERS.includes(name) && !FOLLOWERS.test(name) && name !== 'popstate') return context;
    flow.frames = this.frames;
    if (!isTrusted) return context;
    const now = this.#turns.now();
    if (name === 'pointerdown' || name === 'keydown') this.#press = flow.press;
    flow.press = this.#press;
    flow.stamp = timeStamp;
    flow.delay = [now - (this.#view.pageTime() - timeStamp) * 1e6, now];
    this.#leader = context;
    this.#view.soon(() => this.#leader === context && (this.#leader = undefined));
    return context;
  }
}

module.exports = { Input };
