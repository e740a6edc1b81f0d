'use strict';
// A page's side of its requests: who made each, and when the page had the whole reply.
//
// Most have a channel in this process, whose id the parent process knows them by too. A worker's,
// and those with `keepalive`, have none, and ajaxtrace looks for theirs by the address.

const { Tag } = require('../shared/protocol.js');
const { addressOf } = require('../shared/text.js');
const { reportSent } = require('../shared/websocket.js');

const XHR_DONE = 4;
const SOCKET_OPEN = 1;
/** A submission that has not started by then was cancelled. */
const SUBMITS_WITHIN_MILLIS = 1000;
const NORMALISED_METHOD = /^(delete|get|head|options|post|put)$/i;

/** @typedef {import('../page/turns.js').Context} Context */

/**
 * @typedef {object} Request
 * @property {number} token 0 until it is sent.
 * @property {Context} [context] Of its callbacks.
 * @property {boolean} [blocks]
 * @property {boolean} [isComplete]
 * @property {import('../shared/text.js').Address} [address] Only if it has no channel here.
 */

/** An option's value, unless reading it would run the page's code. @param {any} options @param {string} name */
function option(options, name) {
  return options?.isProxy === false ? options.getOwnPropertyDescriptor(name)?.value : undefined;
}

/** @param {import('../shared/text.js').Address} address A form that is sent by GET replaces the query. */
function pathOf({ origin, target }) {
  return origin + target.split('?')[0];
}

class Requests {
  #thread;
  /** @type {Request | undefined} The one that the running built-in is making. */
  #making;
  /** @type {Request | undefined} The fetch whose promise is made next. */
  #fetching;
  /** @type {{path: string, context: Context, time: number}[]} */
  #submitted = [];

  /** @param {import('./thread.js').Thread} thread */
  constructor(thread) {
    this.#thread = thread;
  }

  /** @param {string} name Of a built-in. @returns {import('./natives.js').Watcher | undefined} */
  watcher(name) {
    switch (name) {
      case 'open': return (self, args, frame) => this.#open(self, args, frame);
      case 'send': return (self, _, frame) => this.#send(self, frame);
      case 'fetch': return (_, args, frame) => this.#fetch(args, frame);
      case 'submit': case 'requestSubmit': case 'click': return (self) => this.#submit(self);
      default: return undefined;
    }
  }

  /** @param {unknown} method @param {any} url @param {Debugger.Frame} frame */
  #address(method, url, frame) {
    const { host } = this.#thread;
    if (url?.class === 'URL') url = host.read(url, 'href');
    if (typeof method !== 'string' || typeof url !== 'string') return undefined;
    const base = host.baseUrl(frame.script.global);
    return addressOf(NORMALISED_METHOD.test(method) ? method.toUpperCase() : method, url, base);
  }

  /** @param {any} xhr @param {any[]} args @param {Debugger.Frame} frame */
  #open(xhr, args, frame) {
    if (xhr?.class !== 'XMLHttpRequest') return;
    // Opening it anew aborts what it was doing, with no event.
    if (xhr.request?.address) this.complete(xhr.request, 0);
    const address = this.#thread.host.isWorker ? this.#address(args[0], args[1], frame) : undefined;
    xhr.request = { token: 0, blocks: args.length > 2 && !args[2], address };
  }

  /** @param {any} xhr @param {Debugger.Frame} frame */
  #send(xhr, frame) {
    if (xhr?.class === 'WebSocket') return this.#sendMessage(xhr);
    if (xhr?.class !== 'XMLHttpRequest') return undefined;
    const request = (xhr.request ??= { token: 0 });
    if (request.token !== 0) return undefined;
    this.#make(request);
    const endWait = request.blocks ? this.#thread.waits.begin(frame, request) : undefined;
    return () => {
      endWait?.();
      this.#making = undefined;
      if (request.blocks) this.heardOf(xhr);
    };
  }

  /** @param {Debugger.Object} socket */
  #sendMessage(socket) {
    const { causes, host, records, stack } = this.#thread;
    const cause = causes.causeOfRequest(causes.current());
    reportSent(records.notes, { token: stack.newToken(), cause, url: host.read(socket, 'url'), isOpen: host.read(socket, 'readyState') === SOCKET_OPEN });
  }

  /** @param {any[]} args @param {Debugger.Frame} frame */
  #fetch([input, options], frame) {
    const { host } = this.#thread;
    /** @param {string} name */
    const setting = (name) => option(options, name) ?? (input?.class === 'Request' ? host.read(input, name) : undefined);
    /** @type {Request} */
    const request = { token: 0 };
    if (host.isWorker || setting('keepalive')) {
      const url = input?.class === 'Request' ? host.read(input, 'url') : input;
      request.address = this.#address(setting('method') ?? 'GET', url, frame);
    }
    this.#make((this.#fetching = request));
    return () => void (this.#making = this.#fetching = undefined);
  }

  /** @param {Request} request */
  #make(request) {
    this.#making = request;
    if (request.address) this.sent(request.address, {});
  }

  /**
   * A form's request starts in a later task, when its caller has returned.
   * @param {any} element The form, or a button.
   */
  #submit(element) {
    const { causes, host } = this.#thread;
    const address = host.formAddress?.(element);
    if (!address) return;
    this.#submitted = this.#recentlySubmitted();
    this.#submitted.push({ path: pathOf(address), context: causes.current(), time: ChromeUtils.now() });
  }

  #recentlySubmitted() {
    return this.#submitted.filter(({ time }) => ChromeUtils.now() - time < SUBMITS_WITHIN_MILLIS);
  }

  /**
   * @param {import('../shared/text.js').Address} address
   * @returns {Context | undefined} That of the only call that has submitted a form to there.
   */
  submitterTo(address) {
    const { same = [], other = [] } = Object.groupBy(this.#recentlySubmitted(), ({ path }) =>
      path === pathOf(address) ? 'same' : 'other');
    this.#submitted = other;
    return same.every(({ context }) => context.cause === same[0].context.cause) ? same[0]?.context : undefined;
  }

  /**
   * @param {import('../shared/text.js').Address} address
   * @param {{channel?: number, isDocument?: boolean, context?: Context}} about With whose it is, if no script is running.
   */
  sent(address, { channel, isDocument, context }) {
    const { causes, debug, natives, records, stack } = this.#thread;
    const request = this.#making ?? { token: 0 };
    this.#making = undefined;
    // The wait is the request's time, and not the built-in's.
    if (request.blocks) natives.leave(debug.getNewestFrame(), Tag.RETURN);
    context ??= causes.current();
    const cause = causes.causeOfRequest(isDocument && context.name === '' ? { ...context, name: 'navigation' } : context);
    request.token = stack.newToken();
    request.context = { ...context, cause: request.token, reply: request.token };
    records.notes.pageRequest({ token: request.token, cause, channel, isDocument, blocks: request.blocks, ...address });
    // It must reach the ring before what the parent process says of it.
    records.flush();
    if (request.blocks) stack.watchSyscalls(false);
    return request;
  }

  /** @param {Request | undefined} request Its reply is being handled. */
  contextOf(request) {
    if (request?.context) this.#thread.causes.turns.act(request.context);
    return request?.context;
  }

  /** @param {Request} request @param {number} status 0 if it failed, and -1 if it is hidden. */
  complete(request, status) {
    if (request.token === 0 || request.isComplete) return;
    request.isComplete = true;
    this.#thread.records.notes.pageReply({ token: request.token, status: Math.max(status, 0), hasFailed: status === 0 });
    this.#thread.waits.goOn();
    if (request.blocks) this.#thread.stack.watchSyscalls(true);
  }

  /** @param {Debugger.Object} xhr Its listeners run before its channel says that it has ended. */
  heardOf(xhr) {
    const { host } = this.#thread;
    if (!xhr.request || xhr.request.isComplete || host.read(xhr, 'readyState') !== XHR_DONE) return;
    this.complete(xhr.request, host.read(xhr, 'status'));
  }

  /** @param {Debugger.Object} promise */
  promiseCreated(promise) {
    if (this.#fetching) promise.fetch = this.#fetching;
    this.#fetching = undefined;
  }

  /** @param {Debugger.Object} promise */
  promiseSettled(promise) {
    if (!promise.fetch?.address) return;
    const isAnswered = promise.promiseState === 'fulfilled';
    // An opaque reply hides its status.
    this.complete(promise.fetch, isAnswered ? this.#thread.host.read(promise.promiseValue, 'status') || -1 : 0);
  }
}

module.exports = { Requests };
