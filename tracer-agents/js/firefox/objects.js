'use strict';
// Counts objects by class and site: those created, from the engine's log of allocations, and those
// alive, from a census of what can still be reached.

const { fileOf } = require('./scripts.js');
const { bounded } = require('../shared/text.js');

const MAX_LOG = 500_000;
/** The engine's own bookkeeping, which no script can get hold of. */
const INTERNAL = /^(Call|Var|With|Arguments|SavedFrame|ScriptSource|ThenableJob|Debug\w+|\w*(Environment|Scope)(Object)?|\w+Record|Promise\w+|AsyncFunctionGenerator|PropertyIterator|Iterator|Module\w*|other)$/;
const BREAKDOWN = {
  by: 'allocationStack',
  then: { by: 'objectClass', then: { by: 'count', bytes: false }, other: { by: 'count', bytes: false } },
  noStack: { by: 'count', bytes: false },
};

/**
 * @typedef {object} Site A place in the source.
 * @property {string} file
 * @property {number} line
 * @property {string} [constructs] The class of the plain objects that a `new` there makes.
 * @property {boolean} [setsUpDom] Whether a DOM interface, with all its functions, was first used there.
 * @property {Map<string, {created: number, alive: number, older: number}>} classes
 */

class Objects {
  #thread;
  /** @type {Map<string, Site>} */
  #sites = new Map();
  /** @type {WeakMap<object, Site | null>} By the engine's saved stack. */
  #byStack = new WeakMap();
  /** @type {WeakMap<Debugger.Script, Set<number>>} The offsets whose class is known. */
  #named = new WeakMap();
  #hasOverflowed = false;

  /** @param {import('./thread.js').Thread} thread */
  constructor(thread) {
    this.#thread = thread;
    Object.assign(thread.debug.memory, { maxAllocationsLogLength: MAX_LOG, trackingAllocationSites: true });
  }

  /** @param {string} url @param {number} line @param {number} column */
  #site(url, line, column) {
    const key = `${line}:${column}:${url}`;
    let site = this.#sites.get(key);
    if (!site) this.#sites.set(key, (site = { file: fileOf(url), line, classes: new Map() }));
    return site;
  }

  /**
   * What a built-in or a library makes counts for the line of the application that called it.
   * @param {Xpcom} stack
   */
  #siteOf(stack) {
    let site = this.#byStack.get(stack);
    if (site === undefined) {
      let frame = stack;
      while (frame && !this.#thread.scripts.isSelected(frame.source)) {
        frame = /^(chrome|resource|moz-extension):/.test(frame.source) ? null : frame.parent;
      }
      this.#byStack.set(stack, (site = frame ? this.#site(frame.source, frame.line, frame.column) : null));
    }
    return site;
  }

  /** @param {Site} site @param {string} name */
  #counts({ classes }, name) {
    let counts = classes.get(name);
    if (!counts) classes.set(name, (counts = { created: 0, alive: 0, older: 0 }));
    return counts;
  }

  /**
   * The engine calls every instance an `Object`, so its constructor has to tell its class.
   * @param {Debugger.Frame} frame
   */
  constructing(frame) {
    const { older } = frame;
    if (!older?.script.url) return;
    const { script, offset } = older;
    const named = this.#named.get(script) ?? new Set();
    if (named.has(offset)) return;
    this.#named.set(script, named.add(offset));
    const name = frame.this?.proto?.getOwnPropertyDescriptor('constructor')?.value?.name;
    const { lineNumber, columnNumber } = script.getOffsetMetadata(offset);
    if (name) this.#site(older.script.url, lineNumber, columnNumber).constructs = bounded(name);
  }

  drain() {
    const { memory } = this.#thread.debug;
    if (memory.allocationsLogOverflowed && !this.#hasOverflowed) {
      this.#hasOverflowed = true;
      this.#thread.report({ type: 'skipped', code: 'limit', name: 'some objects', reason: 'over 500,000 were created between two calls' });
    }
    for (const { frame, class: name } of memory.drainAllocationsLog()) {
      const site = frame && this.#siteOf(frame);
      if (site && name.endsWith('Prototype')) site.setsUpDom = true;
      else if (site && !INTERNAL.test(name)) this.#counts(site, name).created++;
    }
  }

  /** Sends the counts that have changed. */
  census() {
    this.drain();
    /** @type {Map<object, number>} */
    const reachable = new Map();
    for (const [stack, classes] of this.#thread.debug.memory.takeCensus({ breakdown: BREAKDOWN })) {
      const site = stack !== 'noStack' && this.#siteOf(stack);
      for (const name of site ? Object.keys(classes).filter((name) => !INTERNAL.test(name)) : []) {
        const counts = this.#counts(/** @type {Site} */ (site), name);
        reachable.set(counts, (reachable.get(counts) ?? 0) + classes[name].count);
      }
    }
    const sites = [];
    for (const { file, line, constructs, setsUpDom, classes } of this.#sites.values()) {
      for (const [name, counts] of classes) {
        const found = reachable.get(counts) ?? 0;
        // Objects keep their sites from an earlier trace, and those are not ours to count.
        counts.older = Math.max(Math.min(counts.older, found), found - counts.alive - counts.created);
        const alive = found - counts.older;
        if (!(name === 'Function' && setsUpDom) && (counts.created > 0 || alive !== counts.alive)) {
          const shown = name === 'Object' ? (constructs ?? name) : name;
          sites.push({ site: { class: shown, file, line }, created: counts.created, alive: alive - counts.alive });
        }
        Object.assign(counts, { created: 0, alive });
      }
    }
    if (sites.length > 0) this.#thread.report({ type: 'objects', track: this.#thread.records.track, time: Math.round(this.#thread.records.now()), changes: sites });
  }
}

module.exports = { Objects };
