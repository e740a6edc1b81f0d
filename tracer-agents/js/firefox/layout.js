'use strict';
// Style and layout. Firefox times each reflow itself. Of restyles it keeps only a count, so one is
// seen where a built-in forced it, and lasts from that call's start to its reflow or its end.

const { Kind } = require('../shared/protocol.js');

const FORCES_STYLE = new RegExp(`^(${[
  '[gs]et (offset|client|scroll)(Top|Left|Width|Height|Parent|X|Y)', 'get (inner|outer)Text',
  'get(Bounding)?ClientRects?', 'getPropertyValue', 'getBBox', 'getAnimations', 'checkVisibility',
  'scroll(To|By|IntoView)?', 'elements?FromPoint', 'focus',
].join('|')})$`);

class Layout {
  #thread;
  /** @type {((reflowTime?: number) => void) | undefined} */
  #noteRestyle;
  #isOurs = false;

  /** @param {import('./thread.js').Thread} thread */
  constructor(thread) {
    this.#thread = thread;
    /** @param {number} start @param {number} end */
    const reflow = (start, end) => {
      if (this.#isOurs) return;
      this.#noteRestyle?.(end - start);
      thread.span(Kind.LAYOUT, { name: 'reflow', ago: end - start, duration: end - start });
    };
    const QueryInterface = ChromeUtils.generateQI(['nsIReflowObserver', 'nsISupportsWeakReference']);
    this.observer = { reflow, reflowInterruptible: reflow, QueryInterface };
  }

  /** @param {() => unknown} layOut We time this reflow ourselves. */
  unobserved(layOut) {
    this.#isOurs = true;
    try {
      layOut();
    } finally {
      this.#isOurs = false;
    }
  }

  /** @param {string} name Of a built-in. @param {any} self @returns {import('./natives.js').Watcher | undefined} */
  watcher(name, self) {
    const readsStyle = name.startsWith('get ') && /^CSS(2|Style)Properties$/.test(self?.class);
    if (!readsStyle && !FORCES_STYLE.test(name)) return undefined;
    return (_, __, frame) => {
      const utilities = frame.script.global.unsafeDereference().windowUtils;
      const generation = () => {
        try {
          return utilities.restyleGeneration;
        } catch {
          // A page that is not shown has no styles.
          return 0;
        }
      };
      const before = generation();
      const start = ChromeUtils.now();
      this.#noteRestyle = (reflowTime = 0) => {
        this.#noteRestyle = undefined;
        const ago = ChromeUtils.now() - start;
        if (generation() !== before) this.#thread.span(Kind.LAYOUT, { name: 'style', ago, duration: ago - reflowTime });
      };
      return () => this.#noteRestyle?.();
    };
  }
}

module.exports = { Layout };
