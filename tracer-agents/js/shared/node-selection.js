'use strict';
// Which of a Node's, a Bun's or a Deno's scripts are the application's.

const { fileURLToPath } = require('node:url');
const { selector } = require('./selection.js');
const { wellFormed } = require('./text.js');

/** Node's own code, ours, WebAssembly, and what `eval` and `new Function` compile. */
const NEVER = /^(node:|ajaxtrace:|wasm:|\[\w+\]-wrapper$|$)/;
/** Such a URL is a script's source, or leads to nothing that lasts. */
const INLINE = /^\s*(data|blob|javascript):/i;
const MAX_REMEMBERED = 5000;
const MAX_NAME = 1024;

/**
 * A `sourceURL` or a name given to `vm` can be any text. No source, password or query is left.
 * @param {string} url
 */
function nameOf(url) {
  const [, scheme] = INLINE.exec(url) ?? [];
  if (scheme) return `(${scheme.toLowerCase()}: URL)`;
  let name;
  try {
    name = fileURLToPath(url);
  } catch {
    name = url.replace(/^([a-z][\w+.-]*:\/\/)[^/]*@/i, '$1').replace(/(?<=.)[?#\n][^]*/, '');
  }
  return wellFormed(name.slice(0, MAX_NAME));
}

const isLibrary = (/** @type {string} */ path) => path.includes('/node_modules/');

class Selection {
  #selects;
  #isOwn;
  #onScript;
  /** @type {string[]} */
  hidden = [];

  /** @param {import('./messages.js').Settings} settings @param {(path: string) => void} onScript */
  constructor(settings, onScript) {
    this.#onScript = onScript;
    this.#selects = selector(settings, isLibrary);
    this.#isOwn = selector({ ...settings, replacesDefault: false }, isLibrary);
  }

  /**
   * @param {string} url
   * @param {boolean} [takesInline] Whether a script that has no file can be traced.
   */
  pathIfSelected(url, takesInline) {
    if (NEVER.test(url) || (INLINE.test(url) && !takesInline)) return undefined;
    const path = nameOf(url);
    this.#onScript(path);
    if (this.#selects(path)) return path;
    if (this.hidden.length < MAX_REMEMBERED) this.hidden.push(path);
    return undefined;
  }

  /** For a script with a source map, as a pattern may name a source within it. @param {string} url */
  pathIfOwn(url) {
    const path = nameOf(url);
    return path.startsWith('/') && this.#isOwn(path) ? path : undefined;
  }
}

module.exports = { Selection };
