'use strict';
// The input and the frames of each page that a content process shows.

const { viewOf } = require('../page/frames.js');
const { Input } = require('../page/input.js');

class Inputs {
  /** @type {WeakMap<object, {input: Input, stop: () => void}>} By document, as a window may get another. */
  #pages = new WeakMap();
  /** @type {import('../page/frames.js').Frames | undefined} */
  #painting;
  #thread;
  #layout;
  #loadOf;

  /**
   * @param {import('./thread.js').Thread} thread
   * @param {import('./layout.js').Layout} layout
   * @param {(document: Xpcom) => import('../page/turns.js').Context | undefined} loadOf
   */
  constructor(thread, layout, loadOf) {
    this.#thread = thread;
    this.#layout = layout;
    this.#loadOf = loadOf;
  }

  /** @param {Xpcom} window @returns {Input | undefined} */
  of(window) {
    return this.#pages.get(window.document)?.input;
  }

  /** @param {Xpcom} window */
  add(window) {
    const [thread, { document }] = [this.#thread, window];
    if (this.#pages.has(document)) return;
    const { turns } = thread.causes;
    const view = viewOf(window, { soon: (work) => Services.tm.dispatchToMainThread(work), isLive: () => thread.isLive });
    const layout = () => {
      this.#painting = input.frames;
      this.#layout.unobserved(view.layout);
    };
    /** @type {Input} */
    const input = new Input(window, turns, { ...view, layout }, () => this.#loadOf(document));
    const page = { input, stop() {} };
    this.#pages.set(document, page);
    page.stop = input.listen((event, isChange) => {
      // An event that a script dispatches is that script's.
      if (thread.outermost !== null || !thread.isLive) return;
      this.beforeRun();
      const context = input.contextOf(event);
      if (isChange) turns.act(context);
    });
  }

  /** @param {Xpcom} window */
  remove(window) {
    this.#pages.get(window.document)?.stop();
  }

  /** A page's code is about to run, so no paint is going on. */
  beforeRun() {
    this.#painting?.finish();
    this.#painting = undefined;
  }
}

module.exports = { Inputs };
