'use strict';
// The pages of a content process, now and as they come, and how their objects are read.
//
// Xray wrappers show a DOM object as it is, whatever the page has put on it, and run none of its code.

const { addressOf } = require('../shared/text.js');
const { observeTimings } = require('./timings.js');
const { isPage, observe } = require('./xpcom.js');

/** @param {Debugger.Object} object */
function xray(object) {
  return Cu.unwaiveXrays(object.unsafeDereference());
}

/** @type {Pick<import('./thread.js').Host, 'isWorker' | 'read' | 'readObject' | 'baseUrl' | 'observeTimings' | 'formAddress'>} */
const reading = {
  isWorker: false,
  read: (object, name) => xray(object)[name],
  readObject: (object, name) => object.makeDebuggeeValue(xray(object)[name]),
  baseUrl: (global) => xray(global).document.baseURI,
  observeTimings: (global) => observeTimings(xray(global)),
  formAddress(element) {
    if (!/^HTML(Form|Button|Input)Element$/.test(element?.class)) return undefined;
    const control = xray(element);
    const form = element.class === 'HTMLFormElement' ? control : control.type === 'submit' && control.form;
    // A field named `action` hides the property.
    const action = form && (control.getAttribute('formaction') ?? form.getAttribute('action') ?? '');
    return form ? addressOf('', action || form.ownerDocument.URL, form.baseURI) : undefined;
  },
};

/**
 * @param {import('./thread.js').Thread} thread
 * @param {import('./layout.js').Layout} layout
 * @param {import('./inputs.js').Inputs} inputs
 * @param {(() => void)[]} undo
 */
function followWindows(thread, layout, inputs, undo) {
  /** @type {WeakSet<object>} A frame keeps its shell from page to page. */
  const shells = new WeakSet();
  const windows = () => thread.debug.findAllGlobals().filter((global) => global.class === 'Window');

  /** @param {Xpcom} window @param {unknown} global */
  function add(window, global) {
    if (!isPage(window.document?.nodePrincipal)) return;
    thread.add(global);
    inputs.add(window);
    const shell = window.docShell;
    if (shell && !shells.has(shell)) shell.addWeakReflowObserver(layout.observer);
    if (shell) shells.add(shell);
  }

  for (const global of windows()) add(xray(global), global.unsafeDereference());
  observe({ 'content-document-global-created': (window) => add(window, window) }, undo);
  // Firefox tells of events only while it believes that developer tools are open.
  ChromeUtils.notifyDevToolsOpened();
  undo.push(() => ChromeUtils.notifyDevToolsClosed());
  undo.push(() => {
    for (const global of windows()) {
      thread.disconnect(global.unsafeDereference());
      inputs.remove(xray(global));
      xray(global).docShell?.removeWeakReflowObserver(layout.observer);
    }
  });
}

module.exports = { followWindows, reading, xray };
