'use strict';

/**
 * What to add to a runtime's clock, once that is in nanoseconds, for the monotonic one that it is
 * read from.
 * @param {() => number} readMillis The runtime's.
 * @param {() => number} readMonotonic In nanoseconds.
 */
function measureOffset(readMillis, readMonotonic) {
  let best = { spread: Infinity, offset: 0 };
  for (let round = 0; round < 200; round++) {
    const before = readMillis();
    const monotonic = readMonotonic();
    const spread = readMillis() - before;
    if (spread < best.spread) best = { spread, offset: monotonic - (before + spread / 2) * 1e6 };
  }
  return best.offset;
}

/** @param {number} millis @returns {number} Whole nanoseconds, as a note must have them. */
function toNanos(millis) {
  return Math.min(Math.max(0, Math.round(millis * 1e6)), Number.MAX_SAFE_INTEGER);
}

module.exports = { measureOffset, toNanos };
