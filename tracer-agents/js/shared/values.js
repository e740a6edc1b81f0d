'use strict';
// What may be told of the program's values, without running any of its code.

const { MAX_VALUE, MAX_VALUES } = require('./protocol.js');

const { getOwnPropertyDescriptor, getPrototypeOf } = Object;
const NO_OBJECT = '(no object)';

/** A look at a proxy would run its traps. A page can be sure only of errors. @type {(object: unknown) => boolean} */
const isInert = globalThis.process?.versions?.node ? (object) => !require('node:util').types.isProxy(object) : (Reflect.get(Error, 'isError') ?? (() => false));

/** @param {any} object @param {string} name @returns {any} Unless a getter has it. */
const own = (object, name) => getOwnPropertyDescriptor(object, name)?.value;

/** @param {unknown} type */
function nameOfClass(type) {
  const name = typeof type === 'function' && own(type, 'name');
  return (typeof name === 'string' && name) || 'Object';
}

/**
 * @param {unknown} thrown
 * @param {boolean} hasMessage
 * @returns {{name: string, message?: string}}
 */
function describe(thrown, hasMessage) {
  if (Object(thrown) !== thrown) return { name: NO_OBJECT };
  if (!isInert(thrown)) return { name: 'Object' };
  try {
    const [name, message] = [nameOfClass(own(getPrototypeOf(thrown), 'constructor')), hasMessage && own(thrown, 'message')];
    return { name, message: typeof message === 'string' ? message : undefined };
  } catch {
    // It has no prototype.
    return { name: 'Object' };
  }
}

/**
 * @param {import('./protocol.js').Notes} notes
 * @param {number} token Of their call, or 0 for the innermost.
 * @param {ArrayLike<unknown>} values
 */
function noteValues(notes, token, values) {
  for (let at = 0; at < values.length && at < MAX_VALUES; at++) {
    const value = own(values, `${at}`);
    const isText = typeof value === 'string' && value.length <= MAX_VALUE;
    notes.valued({ token, isText, value: isText || typeof value === 'number' || typeof value === 'boolean' ? `${value}` : '' });
  }
}

module.exports = { NO_OBJECT, describe, nameOfClass, noteValues };
