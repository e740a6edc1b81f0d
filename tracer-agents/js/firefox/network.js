'use strict';
// What only the parent process knows of a request: each time it is sent, its socket and its reply.

const { addressOf } = require('../shared/text.js');
const { newTraceparent } = require('../shared/traceparent.js');
const { isDocument, isPage, observe, propertyOf } = require('./xpcom.js');

/**
 * A channel throws for what it does not have.
 * @template T
 * @param {() => T} read
 */
function ifKnown(read) {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** @param {Xpcom} channel @returns {import('../shared/note-writer.js').Ends | undefined} */
function socketOf(channel) {
  const ends = channel.QueryInterface(Ci.nsIHttpChannelInternal);
  return ifKnown(() => [ends.localAddress, ends.localPort, ends.remoteAddress, ends.remotePort]);
}

/**
 * @param {import('./parent.js').Settings} settings
 * @param {import('../shared/records.js').Records} records
 * @param {(() => void)[]} undo
 */
function followNetwork({ session, propagate, onlyPid }, records, undo) {
  const { notes } = records;
  const origins = propagate.map((origin) => new URL(origin).origin);
  /** The id of the first channel of a series of redirects, by which the content process knows it. */
  const FIRST = `${session}-first`;
  const IS_MINTED = `${session}-minted`;

  /** @param {Xpcom} channel */
  function isTraced(channel) {
    const { browsingContext, triggeringPrincipal } = channel.loadInfo;
    const pid = browsingContext?.currentWindowGlobal?.osPid;
    if (onlyPid !== null && pid !== undefined && pid !== onlyPid) return false;
    return isDocument(channel) ? Boolean(browsingContext?.isContent) : isPage(triggeringPrincipal);
  }

  /**
   * Each attempt gets new ids, and a redirect must not take ours to another origin.
   * @param {Xpcom} channel @param {string} origin
   */
  function traceparentFor(channel, origin) {
    const own = propertyOf(channel, IS_MINTED) ? undefined : ifKnown(() => channel.getRequestHeader('traceparent'));
    if (own !== undefined) return own;
    const minted = origins.includes(origin) ? newTraceparent(crypto) : '';
    if (minted || propertyOf(channel, IS_MINTED)) channel.setRequestHeader('traceparent', minted, false);
    if (minted) channel.setPropertyAsDouble(IS_MINTED, 1);
    return minted;
  }

  /** @param {Xpcom} channel It has written nothing yet. */
  function sending(channel) {
    const address = addressOf(channel.requestMethod, channel.URI.spec);
    if (!address || !isTraced(channel) || !(channel instanceof Ci.nsIWritablePropertyBag2)) return;
    const first = propertyOf(channel, FIRST) ?? channel.channelId;
    channel.setPropertyAsDouble(FIRST, first);
    const traceparent = traceparentFor(channel, address.origin);
    notes.channelSending({ channel: first, id: channel.channelId, isDocument: isDocument(channel), traceparent, ...address });
    records.flush();
  }

  /**
   * @param {(channel: number, http: Xpcom) => void} note Gets the id of the first channel, and the latest.
   * @returns {(channel: Xpcom) => void}
   */
  const noting = (note) => (subject) => {
    const channel = propertyOf(subject, FIRST);
    if (channel !== undefined) note(channel, subject.QueryInterface(Ci.nsIHttpChannel));
    records.flush();
  };

  observe({
    'http-on-modify-request': (channel) => sending(channel.QueryInterface(Ci.nsIHttpChannel)),
    // This thread may hear of a reply only after its socket has carried the next request.
    'http-on-examine-response': noting((channel, http) => notes.channelAnswered({
      channel,
      status: http.responseStatus,
      socket: socketOf(http),
      unixMicros: http.QueryInterface(Ci.nsITimedChannel).responseStartTime,
    })),
    'http-on-examine-cached-response': noting((channel, http) => notes.channelCached({ channel, status: http.responseStatus })),
    'http-on-stop-request': noting((channel, http) => notes.channelStopped({
      channel,
      id: http.channelId,
      hasFailed: http.status !== Cr.NS_OK,
      isRedirected: http.status === Cr.NS_BINDING_REDIRECTED,
      socket: socketOf(http),
    })),
  }, undo);
}

module.exports = { followNetwork };
