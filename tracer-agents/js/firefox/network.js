'use strict';
// What only the parent process knows of a request: each time it is sent, its socket and its reply.

const { addressOf } = require('../batch/text.js');
const { isDocument, isPage, observe, propertyOf } = require('./xpcom.js');

/** @param {number} bytes */
function randomHex(bytes) {
  return Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (byte) => byte.toString(16).padStart(2, '0')).join('');
}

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

/** @param {Xpcom} channel */
function socketOf(channel) {
  const ends = channel.QueryInterface(Ci.nsIHttpChannelInternal);
  return ifKnown(() => [[ends.localAddress, ends.localPort], [ends.remoteAddress, ends.remotePort]]);
}

/**
 * @param {import('./parent.js').Settings} settings
 * @param {import('../batch/records.js').Records} records
 * @param {(() => void)[]} undo
 */
function followNetwork({ session, propagate, onlyPid }, records, undo) {
  const origins = propagate.map((origin) => new URL(origin).origin);
  /** The id of the first channel of a series of redirects, by which the content process knows it. */
  const FIRST = `${session}-first`;
  const IS_MINTED = `${session}-minted`;

  /** @param {object} message */
  function note(message) {
    records.note(message);
    records.flush();
  }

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
    if (own !== undefined) return own.slice(0, 100);
    // The span's id repeats the start of the trace's, which marks the header as ours.
    const span = randomHex(8);
    const minted = origins.includes(origin) ? `00-${span}${randomHex(8)}-${span}-01` : '';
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
    note({ type: 'sending', channel: first, id: channel.channelId, isDocument: isDocument(channel), traceparent, ...address });
  }

  /**
   * @param {(channel: Xpcom) => object} describe
   * @returns {(channel: Xpcom) => void}
   */
  const noting = (describe) => (subject) => {
    const channel = propertyOf(subject, FIRST);
    if (channel !== undefined) note({ channel, ...describe(subject.QueryInterface(Ci.nsIHttpChannel)) });
  };

  observe({
    'http-on-modify-request': (channel) => sending(channel.QueryInterface(Ci.nsIHttpChannel)),
    // This thread may hear of a reply only after its socket has carried the next request.
    'http-on-examine-response': noting((channel) => ({
      type: 'answered',
      status: channel.responseStatus,
      socket: socketOf(channel),
      unixMicros: channel.QueryInterface(Ci.nsITimedChannel).responseStartTime,
    })),
    'http-on-examine-cached-response': noting((channel) => ({ type: 'cached', status: channel.responseStatus })),
    'http-on-stop-request': noting((channel) => ({
      type: 'stopped',
      id: channel.channelId,
      hasFailed: channel.status !== Cr.NS_OK,
      isRedirected: channel.status === Cr.NS_BINDING_REDIRECTED,
      socket: socketOf(channel),
    })),
  }, undo);
}

module.exports = { followNetwork };
