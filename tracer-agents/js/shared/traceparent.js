'use strict';

/**
 * A new header. The span's id repeats the first half of the trace's, which marks it as ours.
 * @param {{getRandomValues: (bytes: Uint8Array<ArrayBuffer>) => Uint8Array}} crypto
 */
function newTraceparent(crypto) {
  const trace = Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, '0')).join('');
  return `00-${trace}-${trace.slice(0, 16)}-01`;
}

module.exports = { newTraceparent };
