'use strict';

/**
 * A worker runs this from its source, so it refers to nothing outside itself.
 * @param {Xpcom} global
 * @returns {() => import('./thread.js').Timing[]} Ends the watch, and gives the marks and measures.
 */
function observeTimings(global) {
  const observer = new global.PerformanceObserver(() => {});
  observer.observe({ entryTypes: ['mark', 'measure'] });
  return () => {
    const entries = [...observer.takeRecords()];
    observer.disconnect();
    const now = global.performance.now();
    return entries.map(({ name, startTime, duration }) => ({ name, ago: now - startTime, duration }));
  };
}

module.exports = { observeTimings };
