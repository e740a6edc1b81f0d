// The expression that ajaxtrace evaluates through the inspector. That may interrupt any code, even
// Node's own, so it only closes the port again and leaves the agent to a later turn of the loop.

(/**
 * @param {NodeJS.Require} builtin
 * @param {Record<string, string>} sources The agent's modules, by the names that `require` gets.
 * @param {import('./agent.js').Settings} settings
 */
function load(builtin, sources, settings) {
  /** @type {Map<string, unknown>} */
  const loaded = new Map();

  /** @param {string} name */
  function require(name) {
    if (!Object.hasOwn(sources, name)) return builtin(name);
    if (!loaded.has(name)) {
      const module = { exports: {} };
      const options = { filename: `ajaxtrace:${name}` };
      const parameters = ['require', 'module'];
      builtin('node:vm').compileFunction(sources[name], parameters, options)(require, module);
      loaded.set(name, module.exports);
    }
    return loaded.get(name);
  }

  builtin('node:timers').setImmediate(() => {
    try {
      require('./agent.js')(settings);
    } catch {
      // The program must not see our errors. ajaxtrace notices that the agent never called.
    }
  });
  if (settings.closeInspector) builtin('node:inspector').close();
});
