'use strict';

/**
 * @param {Pick<import('./messages.js').Settings, 'include' | 'exclude'>} settings
 * @param {(path: string) => boolean} isLibrary Decides when nothing is included by name.
 * @returns {(path: string) => boolean} Whether a script is to be traced.
 */
function selector({ include, exclude }, isLibrary) {
  const [included, excluded] = [include, exclude].map((sources) => new RegExp(sources.join('|') || '(?!)', 'u'));
  return (path) => (include.length > 0 ? included.test(path) : !isLibrary(path)) && !excluded.test(path);
}

module.exports = { selector };
