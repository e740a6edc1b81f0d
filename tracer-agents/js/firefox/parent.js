'use strict';
// The agent in Firefox's parent process. It holds the lease, keeps an agent in each content process
// for as long as that is open, and passes on what they report.

const { connect } = require('./lease.js');
const { followNetwork } = require('./network.js');
const { Probe } = require('./probe.js');
const { Records } = require('../batch/records.js');
const { TRACKS } = require('./workers.js');
const { observe, undoAll } = require('./xpcom.js');

/**
 * @typedef {object} Settings
 * @property {string} session A name that no other trace of this browser has.
 * @property {string} lease The socket's path.
 * @property {{bundle: string, bootstrap: string, door: string, probe: {bytes: number[], entry: number}}} code
 * @property {number | null} onlyPid The one content process to trace.
 * @property {string[]} include
 * @property {string[]} exclude
 * @property {string[]} propagate Origins.
 * @property {boolean} mute
 * @property {boolean} syscalls
 * @property {boolean} objects
 * @property {number} track In a content process, that of its main thread.
 * @property {boolean} calibrates In a content process, whether to measure the probes' cost.
 */

const OWN_TRACK = 1;
/** Those that show pages, and spare ones that soon will. */
const PAGE_PROCESS = /^(web|file|prealloc)/;

/**
 * Fetches a source map that is not inline. We have the browser's privileges, so only from its script's origin.
 * @param {{script: string, url: string}} map
 */
async function withContent(map) {
  const [script, url] = [URL.parse(map.script), URL.parse(map.url, map.script)];
  if (!url?.protocol.startsWith('http') || url.origin !== script?.origin) return map;
  try {
    const reply = await fetch(url.href, { redirect: 'error', credentials: 'include' });
    return reply.ok ? { ...map, content: await reply.text() } : map;
  } catch {
    return map;
  }
}

class ContentProcesses {
  /** @type {Map<number, {messages: Xpcom, track: number}>} By pid. */
  #traced = new Map();
  /** @type {WeakSet<object>} */
  #tried = new WeakSet();
  #count = 0;
  #settings;
  #send;
  /** @type {(() => void) | undefined} */
  #onStopped;

  /** @param {Settings} settings @param {(message: object) => void} send */
  constructor(settings, send) {
    this.#settings = settings;
    this.#send = send;
  }

  /** @param {(() => void)[]} undo */
  follow(undo) {
    const { session } = this.#settings;
    /** @param {{data: {type: string, track: number}}} message */
    const relay = ({ data }) => {
      if (data.type === 'gone') this.#gone(data);
      else if (data.type === 'map') withContent(/** @type {any} */ (data)).then(this.#send);
      else this.#send(data);
    };
    Services.ppmm.addMessageListener(session, relay);
    undo.push(() => Services.ppmm.removeMessageListener(session, relay));
    observe({
      'ipc:content-created': () => this.#addNew(),
      'message-manager-disconnect': (messages) => {
        const traced = [...this.#traced.values()].find((process) => process.messages === messages);
        if (traced) this.#gone({ type: 'gone', track: traced.track, hasExited: true });
      },
    }, undo);
    this.#addNew();
  }

  #addNew() {
    const { onlyPid, code } = this.#settings;
    const kinds = new Map(ChromeUtils.getAllDOMProcesses().map((/** @type {Xpcom} */ it) => [it.osPid, it.remoteType]));
    for (let index = 0; index < Services.ppmm.childCount && !this.#onStopped; index++) {
      const messages = Services.ppmm.getChildAt(index);
      const pid = messages.osPid;
      const isWanted = onlyPid === null ? PAGE_PROCESS.test(kinds.get(pid) ?? 'web') : pid === onlyPid;
      if (messages.isInProcess || pid <= 0 || !isWanted || this.#tried.has(messages)) continue;
      this.#tried.add(messages);
      const track = ((this.#count++ % (2 ** 32 / TRACKS - 1)) + 1) * TRACKS;
      this.#traced.set(pid, { messages, track });
      this.#send({ type: 'coming', track });
      const settings = JSON.stringify({ ...this.#settings, track, calibrates: this.#count === 1 });
      const script = `(${code.bootstrap}\n)('firefox/content.js', ${settings}, this)`;
      messages.loadProcessScript(`data:text/javascript,${encodeURIComponent(script)}`, false);
    }
  }

  /** @param {{type: string, track: number, hasExited?: boolean}} message */
  #gone(message) {
    this.#send(message);
    for (const [pid, { track }] of this.#traced) {
      if (track === message.track) this.#traced.delete(pid);
    }
    if (this.#traced.size === 0) this.#onStopped?.();
  }

  /** @param {number} wanted A track, whose probe ajaxtrace has attached to. */
  open(wanted) {
    for (const { messages, track } of this.#traced.values()) {
      if (track === wanted) messages.sendAsyncMessage(this.#settings.session, 'open');
    }
  }

  /** @param {() => void} then */
  stop(then) {
    this.#onStopped = then;
    for (const { messages } of this.#traced.values()) {
      try {
        messages.sendAsyncMessage(this.#settings.session, 'stop');
      } catch {
        // It is exiting.
      }
    }
    if (this.#traced.size === 0) then();
  }
}

/** @param {string} url */
function show(url) {
  const triggeringPrincipal = Services.scriptSecurityManager.getSystemPrincipal();
  const { gBrowser } = Services.wm.getMostRecentWindow('navigator:browser');
  // The server is told so, as it is of an address that a user typed.
  gBrowser.selectedBrowser.loadURI(Services.io.newURI(url), { triggeringPrincipal, hasValidUserGestureActivation: true });
}

/** @param {Settings} settings */
module.exports = function start(settings) {
  /** @type {(() => void)[]} */
  const undo = [];
  const lease = connect(settings.lease, (command) => guarded(() => obey(command)), () => {
    processes.stop(() => {});
    undoAll(undo);
  });
  const processes = new ContentProcesses(settings, lease.send);

  /** @param {() => void} step */
  function guarded(step) {
    try {
      step();
    } catch (error) {
      lease.send({ type: 'failed', cause: String(error) });
    }
  }

  /** @type {Probe} */
  let probe;
  /** @param {{type: string, track: number, url: string}} command */
  function obey({ type, track, url }) {
    const pid = Services.appinfo.processID;
    if (type === 'start') {
      probe = new Probe(settings.code.probe);
      undo.push(() => probe.close());
      const now = () => ChromeUtils.now() * 1e6 + probe.clockOffset;
      followNetwork(settings, new Records({ track: OWN_TRACK, tid: pid }, { now, send: probe.send.bind(probe), wake() {} }), undo);
      lease.send({ type: 'coming', track: OWN_TRACK });
      processes.follow(undo);
      lease.send({ type: 'started', version: Services.appinfo.version });
      lease.send({ type: 'probe', track: OWN_TRACK, pid, descriptor: probe.descriptor });
    } else if (type === 'open' && track === OWN_TRACK) {
      probe.open();
      lease.send({ type: 'live', track });
    } else if (type === 'open') {
      processes.open(track);
    } else if (type === 'show') {
      show(url);
    } else {
      processes.stop(() => lease.send({ type: 'restored' }));
    }
  }
};
