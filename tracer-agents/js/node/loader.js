// The expression that ajaxtrace evaluates through the inspector. That may interrupt any code, even
// Node's own, so it only closes the port again and leaves the agent to a later turn of the loop.

(/**
 * @param {NodeJS.Require} builtin
 * @param {string} bundle An expression for the `require` of the agent's modules.
 * @param {import('./agent.js').Settings} settings
 */
function load(builtin, bundle, settings) {
  builtin('node:timers').setImmediate(() => {
    try {
      const link = builtin('node:vm').compileFunction(`return (${bundle})`, ['builtin'], { filename: 'ajaxtrace:agent' });
      const loading = (/** @type {object} */ other) => `(${load})(require, ${JSON.stringify(bundle)}, ${JSON.stringify(other)})`;
      link(builtin)('node/agent.js')(settings, loading);
    } catch {
      // The program must not see our errors. ajaxtrace notices that the agent never called.
    }
  });
  if (!settings.closeInspector) return;
  const [{ close }, { setImmediate }] = [builtin('node:inspector'), builtin('node:timers')];
  close();
  // One SIGUSR1 asks for the port twice: by an interrupt, and at the loop's next poll.
  setImmediate(() => setImmediate(close));
});
