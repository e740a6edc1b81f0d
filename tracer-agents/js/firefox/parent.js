'use strict';
// The agent in Firefox's parent process. It holds the lease, keeps an agent in each content process
// for as long as that is open, and passes on what they report.

const { connect } = require('./lease.js');
const { followNetwork } = require('./network.js');
const { Probe } = require('./probe.js');
const { Proxies } = require('./proxies.js');
const { Records } = require('../shared/records.js');
const { PARENT_TRACK, TRACKS_PER_PROCESS } = require('../shared/protocol.js');
const { observe, undoAll } = require('./xpcom.js');

/**
 * @typedef {object} Identity What the parent's agent is loaded with.
 * @property {string} session A name that no other trace of this browser has.
 * @property {string} lease The socket's path.
 * @property {{bundle: string, bootstrap: string, workerDebugger: string, probe: {bytes: number[], entry: number}}} code
 * @property {number | null} onlyPid The one content process to trace.
 * @property {boolean} [calibrates] In a content process, whether to measure the probes' cost.
 */
/** @typedef {Identity & import('../shared/messages.js').Settings} Settings */
/** @typedef {import('../shared/messages.js').Message} Message */

/** Those that show pages, and spare ones that soon will. */
const PAGE_PROCESS = /^(web|file|prealloc)/;

/**
 * Fetches a source map that is not inline. We have the browser's privileges, so only from its script's origin.
 * @param {Message & {type: 'sourceMap'}} map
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
  /** @type {Map<string, import('../shared/messages.js').Part[]>} By track and source map, for content processes to ask for. */
  parts = new Map();
  #count = 0;
  #settings;
  #send;
  /** @type {(() => void) | undefined} */
  #onStopped;

  /** @param {Settings} settings @param {(message: Message) => void} send */
  constructor(settings, send) {
    this.#settings = settings;
    this.#send = send;
  }

  /** @param {(() => void)[]} undo */
  follow(undo) {
    const { session } = this.#settings;
    /** @param {{data: Message}} message */
    const relay = ({ data }) => {
      if (data.type === 'gone') this.#gone(data);
      else if (data.type === 'sourceMap') withContent(data).then(this.#send);
      else this.#send(data);
    };
    Services.ppmm.addMessageListener(session, relay);
    undo.push(() => Services.ppmm.removeMessageListener(session, relay));
    const answer = (/** @type {{data: string}} */ { data }) => this.parts.get(data);
    Services.ppmm.addMessageListener(`${session}-parts`, answer);
    undo.push(() => Services.ppmm.removeMessageListener(`${session}-parts`, answer));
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
      const track = ((this.#count++ % (2 ** 32 / TRACKS_PER_PROCESS - 1)) + 1) * TRACKS_PER_PROCESS;
      this.#traced.set(pid, { messages, track });
      this.#send({ type: 'coming', track });
      const settings = JSON.stringify({ ...this.#settings, track, calibrates: this.#count === 1 });
      const script = `(${code.bootstrap}\n)('firefox/content.js', ${settings}, this)`;
      messages.loadProcessScript(`data:text/javascript,${encodeURIComponent(script)}`, false);
    }
  }

  /** @param {Message & {type: 'gone'}} message */
  #gone(message) {
    this.#send(message);
    [...this.parts.keys()].filter((key) => key.startsWith(`${message.track} `)).forEach((key) => this.parts.delete(key));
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
  const proxies = new Proxies(lease.send);

  /** @param {() => void} step */
  function guarded(step) {
    try {
      step();
    } catch (error) {
      lease.send({ type: 'failed', cause: `its agent failed: ${error}` });
    }
  }

  /** @type {Probe} */
  let probe;
  /** @param {import('../shared/messages.js').Command} command */
  function obey(command) {
    const pid = Services.appinfo.processID;
    if (command.type === 'start') {
      Object.assign(settings, command.settings);
      probe = new Probe(settings.code.probe);
      undo.push(() => probe.close());
      const now = () => ChromeUtils.now() * 1e6 + probe.clockOffset;
      followNetwork(settings, new Records({ track: PARENT_TRACK, tid: pid }, { now, send: probe.send.bind(probe), wake() {} }), proxies, undo);
      proxies.askOfTabs();
      lease.send({ type: 'coming', track: PARENT_TRACK });
      processes.follow(undo);
      lease.send({ type: 'ready', version: Services.appinfo.version });
      lease.send({ type: 'probe', track: PARENT_TRACK, pid, descriptor: probe.descriptor });
    } else if (command.type === 'probed' && command.track === PARENT_TRACK) {
      probe.open();
      lease.send({ type: 'live', track: PARENT_TRACK });
    } else if (command.type === 'probed') {
      processes.open(command.track);
    } else if (command.type === 'parts') {
      processes.parts.set(`${command.track} ${command.id}`, command.parts);
    } else if (command.type === 'proxies') {
      proxies.learn(command.origin, command.mayBe);
    } else if (command.type === 'show') {
      show(command.url);
    } else if (command.type === 'stop') {
      processes.stop(() => lease.send({ type: 'restored' }));
    }
  }
};
