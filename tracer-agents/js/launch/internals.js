'use strict';
// Reaches Node's internal modules.
//
// Its public module hooks change a program. `register` runs each `--require` again on a thread of
// its own. `registerHooks` gives imported CommonJS a lesser `require` in some releases, and fails
// beside `register` in others. Both show our text to what should read the program's own.

/** @typedef {{require: (name: string) => any, binding: (name: string) => any}} Internals */

const KEY = 'ajaxtrace.internals';

/**
 * Takes them from the closure of `process._linkedBinding`, through a session of the inspector that is
 * within this thread, opens no port, and is over when this returns.
 * @returns {Internals} It throws if they are not there.
 */
function findInternals() {
  const session = new (require('node:inspector').Session)();
  /** @param {string} method @param {object} parameters @returns {any} */
  function call(method, parameters) {
    let answer;
    session.post(method, parameters, (_, result) => (answer = result));
    return answer;
  }
  /** @param {{objectId: string}} object */
  const inspect = ({ objectId }) => call('Runtime.getProperties', { objectId, ownProperties: true });
  /** @param {any[]} properties @param {string} name */
  const valueOf = (properties, name) => properties.find((it) => it.name === name).value;

  session.connect();
  try {
    const { result } = call('Runtime.evaluate', { expression: 'process._linkedBinding' });
    const scopes = inspect(valueOf(inspect(result).internalProperties, '[[Scopes]]')).result;
    const closures = scopes.filter((/** @type {any} */ it) => it.value?.description?.startsWith('Closure'));
    const variables = closures.flatMap((/** @type {any} */ it) => inspect(it.value).result);
    call('Runtime.callFunctionOn', {
      objectId: result.objectId,
      functionDeclaration: `function (require, binding) { this['${KEY}'] = { require, binding }; }`,
      arguments: ['requireBuiltin', 'internalBinding'].map((name) => ({ objectId: valueOf(variables, name).objectId })),
    });
    const carrier = /** @type {any} */ (process)._linkedBinding;
    const { require, binding } = carrier[KEY];
    delete carrier[KEY];
    return { require, binding };
  } finally {
    session.disconnect();
  }
}

module.exports = { findInternals };
