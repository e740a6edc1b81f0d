'use strict';
// Knows a library by its file's path, as `rewrite/libraries.rs` does.

const { chunk, file, names, tools } = require('./libraries.json');

const FILE = new RegExp(file.replace('NAMES', names), 'i');
const TOOLS = new RegExp(tools, 'i');
const FOLDER = /.*\/(?:node_modules|bower_components|webjars)\/((?:@[^/]+\/)?[^/]+)/;
/** Vite joins the parts of a package's name by underscores. */
const PREBUNDLED = /vite\/deps\/(?:(@[^_/]+)_)?([^_/]+)(?:_[^/]*)?\.js$/;
const CHUNK = new RegExp(chunk);

/** @param {string} path */
function isLibraryFile(path) {
  return FILE.test(path) || TOOLS.test(path);
}

/** Whether it is a development server's file of several packages, which only its comments name. @param {string} path */
function isSharedChunk(path) {
  return CHUNK.test(path);
}

/** @param {string} path @returns {string} Empty if it is no library's. */
function packageOf(path) {
  if (isSharedChunk(path)) return '(libraries)';
  const [, scope, name] = PREBUNDLED.exec(path) ?? [];
  if (name) return scope ? `${scope}/${name}` : name;
  return FOLDER.exec(path)?.[1] ?? FILE.exec(path)?.[2] ?? TOOLS.exec(path)?.slice(1).find(Boolean) ?? '';
}

module.exports = { isLibraryFile, isSharedChunk, packageOf };
