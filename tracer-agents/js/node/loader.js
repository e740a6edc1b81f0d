// The expression that ajaxtrace has a thread evaluate, between two events of its event loop.

(/**
 * @param {NodeJS.Require} require The inspector's, unless the program has a global of that name.
 * @param {string} bundle An expression for the `require` of the agent's modules.
 * @param {string} lease The socket's name.
 * @param {unknown} library Where the addon is.
 */
function load(require, bundle, lease, library) {
  // Monitoring agents watch `require`, and would patch what the program never asked for.
  /** @type {any} */
  const Module = process.getBuiltinModule?.('node:module') ?? require('node:module');
  const builtin = (/** @type {string} */ name) => Module._load(name);
  const link = builtin('node:vm').compileFunction(`return (${bundle})`, ['builtin'], { filename: 'ajaxtrace:agent' });
  link(builtin)('node/agent.js')(lease, library);
});
