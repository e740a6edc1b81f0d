'use strict';
// Gets the selected scripts pinned and traced, without holding up the event loop for long.
//
// ajaxtrace cuts each source into pieces, which leave out a bundle's libraries. A small script that
// comes later cannot wait for that, and is pinned whole before it runs.

const { performance } = require('node:perf_hooks');
const { getHeapSpaceStatistics, getHeapStatistics } = require('node:v8');
const { ROLE_TRACED } = require('../shared/protocol.js');
const { wellFormed } = require('../shared/text.js');
const { END } = require('./addon.js');
const { Slices } = require('./slices.js');

/** @typedef {import('./pins.js').Script} Script */

/** What a walk of V8's heap takes for each megabyte of small objects. */
const WALK_MILLIS = 0.5;
/** Compiled code is spared only while one walk, and all together, take less than these. */
const SHORT_WALK_MILLIS = 15;
const SPARING_MILLIS = 300;
/** A script that is pinned before it runs has at most so many characters, and blocks that may be functions. */
const SMALL = 1e6;
const FEW_BLOCKS = 2000;
const BLOCKS = /=>|\)\s*\{/g;
/** For how long such scripts may be pinned in one turn of the event loop. */
const TURN_MILLIS = 150;
/** A pinned script is never collected. So much may be pinned later on, in characters or as a share of the heap's limit. */
const MAX_LATER = 16e6;
const HEAP_SHARE = 1 / 100;
/** Of that, so much may be of scripts that have no file, or whose file came before. */
const MAX_TRANSIENT = 500_000;
/** What a script holds whatever its length, as so many characters would. */
const OVERHEAD = 500;

const MAJOR = parseInt(process.versions.node);

/** For how many milliseconds one walk of this thread's heap stops it. */
function walkMillis() {
  const spaces = getHeapSpaceStatistics().filter(({ space_name: name }) => !name.includes('large_object'));
  return (WALK_MILLIS * spaces.reduce((sum, space) => sum + space.space_used_size, 0)) / 1e6;
}

/** The longest that pinning is expected to stop this thread for, in milliseconds. */
function expectedPause() {
  return Math.round(2 * walkMillis());
}

class Scripts {
  #pins;
  #addon;
  #lease;
  #slices;
  /** @type {Map<number, Script>} Those whose pieces have yet to come. */
  #awaited = new Map();
  /** @type {Set<string>} */
  #paths = new Set();
  #room = Math.min(MAX_LATER, getHeapStatistics().heap_size_limit * HEAP_SHARE);
  #transientRoom = MAX_TRANSIENT;
  /** Milliseconds of pinning, before all compiled code is discarded, and in this turn. */
  #sparing = Infinity;
  #inTurn = 0;
  #isFinishing = false;
  /** @type {(() => void) | undefined} */
  #onPinned;

  /**
   * @param {import('./pins.js').Pins} pins
   * @param {import('./addon.js').Addon} addon
   * @param {import('./lease.js').Lease} lease
   */
  constructor(pins, addon, lease) {
    this.#pins = pins;
    this.#addon = addon;
    this.#lease = lease;
    this.#slices = new Slices(lease.guarded);
    lease.undo.push(() => this.#slices.cancel());
  }

  /**
   * @param {(url: string) => string | undefined} pathIfSelected
   * @param {(url: string) => string | undefined} pathIfOwn Of a bundle, in which ajaxtrace looks for selected sources.
   * @param {() => void} onPinned Is called once those that there are now are all traced.
   */
  trace(pathIfSelected, pathIfOwn, onPinned) {
    this.#onPinned = onPinned;
    const present = this.#pins.watch(this.#lease.guarded((script) => {
      const path = pathIfSelected(script.url);
      if (path && this.#hasRoom(script, path)) this.#addLater(script, path);
    }));
    for (const script of present) {
      const path = pathIfSelected(script.url) ?? (script.hasMap && pathIfOwn(script.url));
      if (path) this.#addInPieces(script, path);
    }
    if (this.#awaited.size === 0) return this.#done();
    // Before Node 24 a closure keeps its baseline code if a sibling is optimised.
    this.#sparing = MAJOR >= 24 && walkMillis() < SHORT_WALK_MILLIS ? SPARING_MILLIS : 0;
  }

  /** @param {Script} script @param {string} path */
  #hasRoom({ length }, path) {
    const isTransient = !path.startsWith('/') || this.#paths.has(path);
    const size = length + OVERHEAD;
    if (size > this.#room || (isTransient && size > this.#transientRoom)) {
      const reason = 'V8 keeps every script that is traced, and these would fill its heap; attach again, or leave some out with --js-exclude';
      this.#lease.skip('no_room', 'the further scripts that it compiles', reason);
      return false;
    }
    this.#room -= size;
    if (isTransient) this.#transientRoom -= size;
    return true;
  }

  /** @param {Script} script @param {string} path */
  #addLater(script, path) {
    const start = performance.now();
    const source = script.length <= SMALL && this.#inTurn < TURN_MILLIS ? this.#pins.sourceOf(script) : undefined;
    if (source === undefined || source.split(BLOCKS, FEW_BLOCKS).length === FEW_BLOCKS) {
      const reason = 'pinning them before they ran would have stopped it for too long; load them before the attach';
      if (!this.#onPinned) this.#lease.skip('busy', 'the first calls of some scripts that it loaded', reason);
      return this.#addInPieces(script, path);
    }
    if (!this.#send(script, path, source, true)) return;
    this.#pins.pin(script);
    this.#assign(script, 0, END);
    if (this.#inTurn === 0) this.#addStep(() => (this.#inTurn = 0));
    this.#inTurn += performance.now() - start;
  }

  /** @param {Script} script @param {string} path */
  #addInPieces(script, path) {
    this.#pins.pauseBaseline();
    this.#awaited.set(Number(script.scriptId), script);
    this.#paths.add(path);
    let source = '';
    this.#addStep(() => (source = this.#pins.sourceOf(script)));
    this.#addStep(() => {
      if (!this.#send(script, path, source, false)) this.#awaited.delete(Number(script.scriptId));
      source = '';
    });
    this.#isFinishing = true;
  }

  /** @param {Script} script @param {string} path @param {string} source @param {boolean} isPinned */
  #send({ scriptId }, path, source, isPinned) {
    if (this.#lease.isBackedUp()) return false;
    this.#paths.add(path);
    this.#lease.send({ type: 'source', id: Number(scriptId), path, source: wellFormed(source), isPinned });
    return true;
  }

  /** @param {number} id @param {import('./pins.js').Place[][]} pieces */
  pin(id, pieces) {
    const script = this.#awaited.get(id);
    if (!script) return;
    for (const starts of pieces.length > 0 ? pieces : [[]]) {
      this.#addStep(() => this.#discardIfDue());
      this.#addStep(() => {
        const [began, first, last] = [performance.now(), starts.at(0), starts.at(-1)];
        const isPinned = this.#pins.pin(script, first, last) || starts.length < 2;
        if (!isPinned) starts.forEach((start) => this.#pins.pin(script, start, start));
        this.#assign(script, first?.[0] ?? 0, last ? last[0] + 1 : END);
        this.#sparing -= performance.now() - began;
      });
    }
    this.#addStep(() => this.#awaited.delete(id));
  }

  #discardIfDue() {
    if (this.#sparing > 0) return;
    this.#sparing = Infinity;
    this.#slices.alone(() => this.#pins.discardCompiledCode());
  }

  /** @param {Script} script @param {number} from @param {number} to */
  #assign({ scriptId }, from, to) {
    if (this.#addon.assign(Number(scriptId), from, to, ROLE_TRACED)) return;
    this.#lease.skip('limit', 'some scripts', 'a thread has too many; choose fewer with --js-include');
  }

  /** @param {() => unknown} step */
  #addStep(step) {
    this.#slices.add(() => {
      step();
      if (!this.#isFinishing || this.#awaited.size > 0) return;
      this.#isFinishing = false;
      this.#sparing = Infinity;
      // From Node 24 on, new closures get the discarded baseline code until a full collection.
      if (MAJOR >= 24) this.#addon.collect();
      this.#doneOnceCollected();
    });
  }

  #doneOnceCollected() {
    if (this.#addon.isCollecting()) this.#slices.alone(() => this.#doneOnceCollected());
    else this.#done();
  }

  #done() {
    if (this.#awaited.size === 0) this.#pins.resumeBaseline();
    this.#onPinned?.();
    this.#onPinned = undefined;
  }
}

module.exports = { Scripts, expectedPause };
