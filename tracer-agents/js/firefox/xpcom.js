'use strict';
// Small conveniences for the main threads of Firefox's processes.

/**
 * @param {Record<string, (subject: Xpcom) => void>} observers By topic.
 * @param {(() => void)[]} undo
 */
function observe(observers, undo) {
  for (const [topic, observer] of Object.entries(observers)) {
    Services.obs.addObserver(observer, topic);
    undo.push(() => Services.obs.removeObserver(observer, topic));
  }
}

/**
 * @param {() => void} work
 * @param {(() => void)[]} undo
 * @returns {(millis: number) => void} Has it done after so long, unless it is due already.
 */
function timerFor(work, undo) {
  const timer = Cc['@mozilla.org/timer;1'].createInstance(Ci.nsITimer);
  let isBusy = false;
  const fire = () => {
    isBusy = false;
    work();
  };
  undo.push(() => {
    isBusy = true;
    timer.cancel();
  });
  return (millis) => {
    if (!isBusy) timer.initWithCallback(fire, millis, timer.TYPE_ONE_SHOT);
    isBusy = true;
  };
}

/** @param {(() => void)[]} undo Every step runs, the last first, whichever of them fail. */
function undoAll(undo) {
  for (let step; (step = undo.pop()); ) {
    try {
      step();
    } catch {
      // What it would have undone is gone already, such as a closed window.
    }
  }
}

/** Whether it is a web page's, and not the browser's or an extension's. @param {Xpcom} principal */
function isPage(principal) {
  return Boolean(principal) && (principal.isNullPrincipal || ['http', 'https', 'file'].includes(principal.scheme));
}

/**
 * A number kept on a channel. The channel that a redirect makes inherits it.
 * @param {Xpcom} channel @param {string} name
 * @returns {number | undefined}
 */
function propertyOf(channel, name) {
  return channel instanceof Ci.nsIWritablePropertyBag2 && channel.hasKey(name) ? channel.getPropertyAsDouble(name) : undefined;
}

/** @param {Xpcom} channel */
function isDocument({ loadInfo }) {
  const { TYPE_DOCUMENT, TYPE_SUBDOCUMENT } = Ci.nsIContentPolicy;
  return [TYPE_DOCUMENT, TYPE_SUBDOCUMENT].includes(loadInfo.externalContentPolicyType);
}

module.exports = { isDocument, isPage, observe, propertyOf, timerFor, undoAll };
