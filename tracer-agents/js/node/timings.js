'use strict';
// The program's marks and measures, and V8's collections.

const { PerformanceObserver, constants, performance } = require('node:perf_hooks');
const { wrap } = require('./wrap.js');

const MAX_NAME = 200;
/** @type {Record<number, string | undefined>} */
const COLLECTIONS = {
  [constants.NODE_PERFORMANCE_GC_MAJOR]: 'major collection',
  [constants.NODE_PERFORMANCE_GC_INCREMENTAL]: 'incremental marking',
  [constants.NODE_PERFORMANCE_GC_WEAKCB]: 'weak callbacks',
};

/** @param {number} millis */
const nanos = (millis) => Math.min(Math.max(0, Math.round(millis * 1e6)), Number.MAX_SAFE_INTEGER);

/**
 * @param {import('./mailbox.js').Mailbox} mailbox
 * @param {(() => void)[]} undo
 * @param {<A extends unknown[]>(step: (...args: A) => void) => (...args: A) => void} guarded
 */
function followTimings(mailbox, undo, guarded) {
  const report = guarded((/** @type {import('node:perf_hooks').PerformanceEntry[]} */ entries) => {
    for (const entry of entries) {
      const isCollection = entry.entryType === 'gc';
      const name = isCollection ? COLLECTIONS[/** @type {any} */ (entry).detail.kind] : entry.name;
      mailbox.note({
        type: 'span',
        kind: isCollection ? 'gc' : 'measure',
        name: (name ?? 'minor collection').slice(0, MAX_NAME).toWellFormed(),
        ago: nanos(performance.now() - entry.startTime),
        duration: nanos(entry.duration),
      });
    }
  });
  const observer = new PerformanceObserver((list) => report(list.getEntries()));
  observer.observe({ entryTypes: ['mark', 'measure', 'gc'] });
  undo.push(() => observer.disconnect());

  // The observer hears of an entry only in a later turn, when its caller has long returned.
  for (const name of ['mark', 'measure']) {
    wrap(Object.getPrototypeOf(performance), name, (original) =>
      /** @this {unknown} @param {unknown[]} args */
      function timing(...args) {
        const earlier = observer.takeRecords();
        if (earlier.length > 0) setImmediate(report, earlier).unref();
        const entry = original.apply(this, args);
        report(observer.takeRecords());
        return entry;
      }, undo);
  }
}

module.exports = { followTimings };
