'use strict';
// The channels that a content process opens for its pages.

const { addressOf } = require('../shared/text.js');
const { isDocument, isPage, observe, propertyOf } = require('./xpcom.js');

class Channels {
  #thread;
  #property;
  #framesOf;
  /** @type {Map<number, import('./requests.js').Request>} By token. */
  #open = new Map();
  /** @type {WeakMap<object, import('../page/turns.js').Context>} By document. */
  #loads = new WeakMap();

  /**
   * @param {import('./thread.js').Thread} thread
   * @param {string} session
   * @param {(window: Xpcom) => import('../page/frames.js').Frames | undefined} framesOf
   * @param {(() => void)[]} undo
   */
  constructor(thread, session, framesOf, undo) {
    this.#framesOf = framesOf;
    this.#thread = thread;
    this.#property = `${session}-token`;
    observe({
      'http-on-opening-request': (channel) => thread.waits.aside(() => this.#opened(channel.QueryInterface(Ci.nsIHttpChannel))),
      'document-on-opening-request': (channel) => thread.waits.aside(() => this.#navigated(channel.QueryInterface(Ci.nsIIdentChannel))),
      'http-on-failed-opening-request': (channel) => this.#stopped(channel),
      'http-on-stop-request': (channel) => this.#stopped(channel),
    }, undo);
  }

  /**
   * @param {Xpcom} document
   * @param {boolean} [isEnding] Whether one of the events that end a load is being handled.
   * @returns {import('../page/turns.js').Context | undefined} Beneath the request that it came by, while it is still loading.
   */
  loadOf(document, isEnding) {
    const channel = document?.readyState === 'complete' && !isEnding ? null : document?.defaultView?.docShell?.currentDocumentChannel;
    if (!(channel instanceof Ci.nsIHttpChannel)) return undefined;
    let load = this.#loads.get(document);
    if (load === undefined) {
      const { causes, records } = this.#thread;
      this.#loads.set(document, (load = causes.turns.fresh('navigation')));
      load.cause = load.flow.token;
      load.flow.frames = this.#framesOf(document.defaultView);
      records.notes.pageLoading({ token: load.cause, channel: channel.channelId });
    }
    return load;
  }

  /** @param {Xpcom} channel */
  #opened(channel) {
    const { loadInfo } = channel;
    const { TYPE_XMLHTTPREQUEST, TYPE_FETCH } = Ci.nsIContentPolicy;
    // With no script running here, these are a worker's, which reports them itself.
    const isWorkers = this.#thread.outermost === null && [TYPE_XMLHTTPREQUEST, TYPE_FETCH].includes(loadInfo.externalContentPolicyType);
    const address = addressOf(channel.requestMethod, channel.URI.spec);
    if (!address || isWorkers || isDocument(channel) || !isPage(loadInfo.triggeringPrincipal)) return;
    if (!(channel instanceof Ci.nsIWritablePropertyBag2) || channel.hasKey(this.#property)) return;
    const context = this.#thread.outermost === null ? this.loadOf(loadInfo.loadingDocument) : undefined;
    const request = this.#thread.requests.sent(address, { channel: channel.channelId, context });
    channel.setPropertyAsDouble(this.#property, request.token);
    this.#open.set(request.token, request);
  }

  /**
   * Only the parent process knows such a request's method, and its end.
   * @param {Xpcom} channel
   */
  #navigated(channel) {
    const { loadInfo } = channel;
    const address = addressOf('', channel.URI.spec);
    if (!address) return;
    const { requests, outermost } = this.#thread;
    // A form that the user submitted is nobody's, even after a script's attempt was cancelled.
    const isIndirect = outermost === null && !loadInfo.userNavigationInvolvement;
    const context = isIndirect ? requests.submitterTo(address) ?? this.loadOf(loadInfo.loadingDocument) : undefined;
    requests.sent(address, { channel: channel.channelId, isDocument: true, context });
  }

  /** @param {Xpcom} channel */
  #stopped(channel) {
    const token = propertyOf(channel, this.#property) ?? 0;
    const request = this.#open.get(token);
    if (!request) return;
    this.#open.delete(token);
    const { status, loadInfo } = channel.QueryInterface(Ci.nsIHttpChannel);
    // A beacon hangs up on its own reply.
    const isBeacon = loadInfo.externalContentPolicyType === Ci.nsIContentPolicy.TYPE_BEACON;
    const isWhole = status === Cr.NS_OK || (isBeacon && status === Cr.NS_ERROR_ABORT);
    this.#thread.requests.complete(request, isWhole ? -1 : 0);
  }
}

module.exports = { Channels };
