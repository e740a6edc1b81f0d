'use strict';
// Finds an exception's type, and the innermost traced line at its throw.

const { NO_OBJECT } = require('../shared/values.js');

/** Asking a proxy would run the page's code. @param {Debugger.Object | null | undefined} object @param {string} name */
const own = (object, name) => (object && !object.isProxy ? object.getOwnPropertyDescriptor(name)?.value : undefined);

/** @param {Debugger.Object} thrown @param {boolean} hasMessage */
function describe(thrown, hasMessage) {
  if (typeof thrown !== 'object' || thrown === null) return { name: NO_OBJECT };
  const message = hasMessage && own(thrown, 'message');
  return { name: (!thrown.isProxy && own(thrown.proto, 'constructor')?.name) || thrown.class, message: typeof message === 'string' ? message : undefined };
}

/**
 * @param {import('./thread.js').Thread} thread
 * @returns {(frame: Debugger.Frame, thrown: any) => void} The hook for `onExceptionUnwind`, which each frame on its way has called.
 */
function followThrows({ scripts, stack }) {
  /** @type {WeakMap<Debugger.Object, import('../shared/stack.js').Exception>} One that is thrown again keeps its line. */
  const known = new WeakMap();
  return function onExceptionUnwind(frame, thrown) {
    let path = frame.script.info?.id ? stack.top : null;
    while (path !== null && (path.frame !== frame || path.isNative)) path = path.parent;
    if (path === null) return;
    const exception = known.get(thrown) ?? { ...describe(thrown, stack.isValued()), site: scripts.siteOf(frame) };
    if (Object(thrown) === thrown) known.set(thrown, exception);
    if (path.level === 0) path.exception = exception;
  };
}

module.exports = { followThrows };
