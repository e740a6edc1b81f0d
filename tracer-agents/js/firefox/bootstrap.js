// Starts the agent in a global of its own, which outlives the script that ran this and shares
// nothing with Firefox's. Marionette runs it in the parent process, and the parent in the others.

(/**
 * @param {string} entry The module to start.
 * @param {import('./parent.js').Settings} settings
 * @param {Xpcom} [messages] A content process's way to its parent.
 */
function bootstrap(entry, settings, messages) {
  const sandbox = Cu.Sandbox(Services.scriptSecurityManager.getSystemPrincipal(), {
    freshCompartment: true,
    invisibleToDebugger: true,
    wantGlobalProperties: ['ChromeUtils', 'URL', 'crypto', 'fetch'],
  });
  ChromeUtils.importESModule('resource://gre/modules/jsdebugger.sys.mjs').addDebuggerToGlobal(sandbox);
  sandbox.DebuggerNotificationObserver = Cu.getGlobalForObject(Services).DebuggerNotificationObserver;
  // Privileged code must have a privileged name.
  const require = Cu.evalInSandbox(settings.code.bundle, sandbox, 'latest', 'resource://ajaxtrace/agent.js', 1);
  require(entry)(Cu.cloneInto(settings, sandbox), messages);
});
