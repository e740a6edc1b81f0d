'use strict';
// What only the parent process knows of a request: each time it is sent, its socket and its reply.

const { OWN_HEADER } = require('../shared/protocol.js');
const { addressOf } = require('../shared/text.js');
const { newTraceparent } = require('../shared/traceparent.js');
const { ReplyTimes } = require('./reply-times.js');
const { isDocument, isPage, observe, propertyOf } = require('./xpcom.js');

const HEADERS = ['traceparent', OWN_HEADER];

/** @param {Xpcom} channel Whether a script made it by `fetch` or an XMLHttpRequest. */
function isCall({ loadInfo }) {
  const { TYPE_XMLHTTPREQUEST, TYPE_FETCH } = Ci.nsIContentPolicy;
  return [TYPE_XMLHTTPREQUEST, TYPE_FETCH].includes(loadInfo.externalContentPolicyType);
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

/** @param {Xpcom} channel @returns {import('../shared/note-writer.js').Ends | undefined} */
function socketOf(channel) {
  const ends = channel.QueryInterface(Ci.nsIHttpChannelInternal);
  return ifKnown(() => [ends.localAddress, ends.localPort, ends.remoteAddress, ends.remotePort]);
}

/**
 * @param {import('./parent.js').Settings} settings
 * @param {import('../shared/records.js').Records} records
 * @param {import('./proxies.js').Proxies} proxies
 * @param {(() => void)[]} undo
 */
function followNetwork({ session, propagate, onlyPid }, records, proxies, undo) {
  const { notes } = records;
  const origins = propagate.map((origin) => new URL(origin).origin);
  /** The id of the first channel of a series of redirects, by which the content process knows it. */
  const FIRST = `${session}-first`;
  /** Which of the `HEADERS` we added, from 1. */
  const MINTED = `${session}-minted`;
  /** @type {Map<number, string>} The method and URL of each call that has had no reply, by its first channel. */
  const unanswered = new Map();
  const replyTimes = new ReplyTimes(session);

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
    const earlier = HEADERS[(propertyOf(channel, MINTED) ?? 0) - 1];
    if (earlier) channel.setRequestHeader(earlier, '', false);
    const own = ifKnown(() => channel.getRequestHeader('traceparent'));
    if (own !== undefined) return own;
    const isProxied = proxies.mayBe(origin) && isCall(channel) && channel.loadInfo.triggeringPrincipal.originNoSuffix === origin;
    const header = origins.includes(origin) ? 1 : isProxied ? 2 : 0;
    if (header === 0) return '';
    const minted = newTraceparent(crypto);
    channel.setRequestHeader(HEADERS[header - 1], minted, false);
    channel.setPropertyAsDouble(MINTED, header);
    return minted;
  }

  /** A preflight names no channel, so it is a call's only if no other could want it. @param {Xpcom} channel @param {number} first */
  function notePreflight(channel, first) {
    const method = ifKnown(() => channel.getRequestHeader('access-control-request-method'));
    if (method === undefined) return void unanswered.set(first, `${channel.requestMethod} ${channel.URI.spec}`);
    const calls = [...unanswered].filter(([, call]) => call === `${method} ${channel.URI.spec}`);
    if (calls.length === 1) notes.channelPreflight({ channel: first, of: calls[0][0] });
  }

  /** @param {Xpcom} channel It has written nothing yet. */
  function sending(channel) {
    const address = addressOf(channel.requestMethod, channel.URI.spec);
    if (!address || !isTraced(channel) || !(channel instanceof Ci.nsIWritablePropertyBag2)) return;
    const first = propertyOf(channel, FIRST) ?? channel.channelId;
    channel.setPropertyAsDouble(FIRST, first);
    const traceparent = traceparentFor(channel, address.origin);
    if (isCall(channel)) notePreflight(channel, first);
    notes.channelSending({ channel: first, id: channel.channelId, isDocument: isDocument(channel), traceparent, ...address });
    records.flush();
  }

  /**
   * @param {(channel: number, http: Xpcom) => void} note Gets the id of the first channel, and the latest.
   * @returns {(channel: Xpcom) => void}
   */
  const noting = (note) => (subject) => {
    const channel = propertyOf(subject, FIRST);
    unanswered.delete(channel ?? 0);
    if (channel !== undefined) note(channel, subject.QueryInterface(Ci.nsIHttpChannel));
    records.flush();
  };

  observe({
    'http-on-opening-request': (channel) => replyTimes.opening(channel),
    'http-on-modify-request': (channel) => sending(channel.QueryInterface(Ci.nsIHttpChannel)),
    // This thread may hear of a reply only after its socket has carried the next request.
    'http-on-examine-response': noting((channel, http) => notes.channelAnswered({
      channel,
      status: http.responseStatus,
      socket: socketOf(http),
      unixMicros: replyTimes.of(http),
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
