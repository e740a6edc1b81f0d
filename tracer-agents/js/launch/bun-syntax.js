'use strict';
// Tells CommonJS from ES modules as Bun does.

const { Bun } = /** @type {any} */ (globalThis);

const ONLY_COMMON_JS = /\b(module\s*[.[]|exports\s*[.[,)]|require\.main\b|typeof\s+(module|exports)\b)/;
const MOSTLY_COMMON_JS = /\brequire\b|(?<!\.)\bwith\s*\(|\b__(dir|file)name\b/;
const COMMENT = /#!.*|\/\/.*|\/\*[^]*?\*\//.source;
const PROSE = new RegExp(`"(\\\\.|[^"\\\\\n])*"|'(\\\\.|[^'\\\\\n])*'|\\\\.|${COMMENT}`, 'g');

/** @param {string} code */
function isFunctionBody(code) {
  try {
    return Boolean(new Function(code.replace(/^#!/, '//')));
  } catch {
    return false;
  }
}

/** As Bun decides it, by what the source uses. @param {string} path @param {string} source @param {string} loader */
function isCommonJs(path, source, loader) {
  if (/\.[cm][jt]s$/.test(path)) return /\.c.s$/.test(path);
  const transpiler = new Bun.Transpiler({ loader });
  try {
    const { exports, imports } = transpiler.scan(source);
    if (exports.length > 0 || imports.some((/** @type {any} */ it) => it.kind === 'import-statement')) return false;
  } catch {
    // Bun reports the syntax error itself.
    return false;
  }
  const code = source.replace(PROSE, (text) => (/^["']use strict["']$/.test(text) ? '"strict"' : ' '));
  if (ONLY_COMMON_JS.test(code)) return true;
  return (MOSTLY_COMMON_JS.test(code) || /^\s*"strict"/.test(code)) && isFunctionBody(loader === 'jsx' ? source : transpiler.transformSync(source));
}

module.exports = { isCommonJs };
