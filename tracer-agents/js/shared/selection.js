'use strict';

/**
 * @param {Pick<import('./messages.js').Settings, 'include' | 'replacesDefault' | 'exclude'>} settings
 * @param {(path: string) => boolean} isLibrary The default rule.
 * @returns {(path: string) => boolean} Whether a script is to be traced.
 */
function selector({ include, replacesDefault, exclude }, isLibrary) {
  const [included, excluded] = [include, exclude].map((sources) => new RegExp(sources.join('|') || '(?!)', 'u'));
  return (path) => (included.test(path) || !(replacesDefault || isLibrary(path))) && !excluded.test(path);
}

/** Whether some of the application may be left out. @param {import('./messages.js').Settings} settings */
const isNarrowed = ({ replacesDefault, exclude }) => replacesDefault || exclude.length > 0;

module.exports = { isNarrowed, selector };
