/* global Cu, ChromeUtils, Services, gBrowser */
// Runs in Firefox's parent process: puts the Debugger's empty hooks on the selected tab's page.

function putHooks() {
  const sandbox = Cu.Sandbox(Services.scriptSecurityManager.getSystemPrincipal(), { freshCompartment: true });
  ChromeUtils.importESModule('resource://gre/modules/jsdebugger.sys.mjs').addDebuggerToGlobal(sandbox);
  const source = `
    const debug = new Debugger();
    for (const window of Services.ww.getWindowEnumerator()) debug.addDebuggee(window);
    const onPop = () => {};
    debug.onEnterFrame = (frame) => { frame.onPop = onPop; };
    debug.onNativeCall = () => {};`;
  Cu.evalInSandbox(source, sandbox, 'latest', 'resource://bench/hooks.js', 1);
  // Keeps it alive.
  Services.obs.addObserver(() => sandbox, 'xpcom-shutdown');
}

const messages = gBrowser.selectedBrowser.messageManager.processMessageManager;
messages.loadProcessScript(`data:text/javascript,(${encodeURIComponent(putHooks)})()`, false);
