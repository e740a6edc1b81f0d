'use strict';
// The program's marks and measures, and V8's collections.

const { PerformanceObserver, constants, performance } = require('node:perf_hooks');
const { toNanos } = require('../shared/clock.js');
const { Kind } = require('../shared/protocol.js');
const { bounded } = require('../shared/text.js');
const { wrap } = require('./wrap.js');

/** @type {Record<number, string | undefined>} */
const COLLECTIONS = {
  [constants.NODE_PERFORMANCE_GC_MAJOR]: 'major collection',
  [constants.NODE_PERFORMANCE_GC_INCREMENTAL]: 'incremental marking',
  [constants.NODE_PERFORMANCE_GC_WEAKCB]: 'weak callbacks',
};

/** @param {import('node:perf_hooks').PerformanceEntry} entry */
function noteOf(entry) {
  const isCollection = entry.entryType === 'gc';
  const name = isCollection ? COLLECTIONS[/** @type {any} */ (entry).detail.kind] : entry.name;
  return {
    kind: isCollection ? Kind.GC : Kind.MEASURE,
    name: bounded(name ?? 'minor collection'),
    ago: toNanos(performance.now() - entry.startTime),
    duration: toNanos(entry.duration),
  };
}

/** @param {(note: ReturnType<typeof noteOf>) => void} send */
function followCollections(send) {
  const observer = new PerformanceObserver((list) => list.getEntries().forEach((entry) => send(noteOf(entry))));
  observer.observe({ entryTypes: ['gc'] });
  return observer;
}

/**
 * @param {import('../shared/protocol.js').Notes} notes
 * @param {(() => void)[]} undo
 * @param {import('./requests.js').Guard} guarded
 */
function followTimings(notes, undo, guarded) {
  const observer = followCollections(guarded((note) => notes.span(note)));
  undo.push(() => observer.disconnect());
  const report = guarded((/** @type {import('node:perf_hooks').PerformanceEntry} */ entry) => notes.span(noteOf(entry)));
  for (const name of ['mark', 'measure']) {
    undo.push(wrap(Object.getPrototypeOf(performance), name, (original) =>
      /** @this {unknown} @param {unknown[]} args */
      function timing(...args) {
        const entry = original.apply(this, args);
        report(entry);
        return entry;
      }));
  }
}

module.exports = { followCollections, followTimings };
