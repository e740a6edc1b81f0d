'use strict';

/**
 * A pattern that matches the end of a path, from a slash on.
 * @param {string} glob In which `*` crosses `/`.
 */
function compileGlob(glob) {
  const literal = glob.replace(/[\\^$.+()[\]{}|]/g, '\\$&');
  const source = `${literal.replace(/\*+/g, '.*').replace(/\?/g, '.')}$`;
  return new RegExp(`(^|/)${source}`, 's');
}

module.exports = { compileGlob };
