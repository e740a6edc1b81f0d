'use strict';
// One thread's connection to the ajaxtrace that launched its program. It is the lease too.

const { join } = require('node:path');

/**
 * @typedef {object} Addon
 * @property {(name: string) => number | undefined} connect
 * @property {(socket: number, message: string) => number | undefined} tell
 * @property {(socket: number, message: string) => string | undefined} ask
 * @property {(socket: number) => number} hasEnded
 * @property {(socket: number) => void} hangUp
 * @property {(batch: Uint32Array, bytes: number) => void} fire
 * @property {(array: Uint32Array) => number} addressOf
 * @property {(socket: number) => number} receivedAgo
 * @property {() => number} monotonic
 * @property {() => number} tid
 * @property {() => ArrayBuffer} lastingMemory
 * @property {(bytes: number) => ArrayBuffer | undefined} sharedMemory
 * @property {(bytes: number, factor: number) => void} enlargeStack
 */

/** @typedef {import('../shared/messages.js').Message} Message */

const MAX_SAID = 100;
const { parse, stringify } = JSON;

class Session {
  /** @type {number | undefined} */
  #socket;
  /** @type {Set<string>} */
  #said = new Set();
  /** @type {<T>(work: () => T) => T} Keeps our syscalls out of the trace. */
  unwatched = (work) => work();

  /** @param {string} lease The socket's name. */
  constructor(lease) {
    const module = { exports: /** @type {Addon} */ ({}) };
    process.dlopen(module, join(__dirname, 'ajaxtrace.node'));
    this.addon = module.exports;
    this.#socket = this.addon.connect(lease);
  }

  /** @param {Message} message */
  tell(message) {
    const socket = this.#socket;
    if (socket !== undefined && !this.unwatched(() => this.addon.tell(socket, `${stringify(message)}\n`))) this.hangUp();
  }

  /**
   * A message is a line of JSON, and then any source.
   * @param {Message} message @param {string} [source]
   * @returns {[answer: any, source: string] | []} Nothing if ajaxtrace has gone, or is stopped or slow.
   */
  ask(message, source = '') {
    if (this.hasEnded()) return [];
    const answer = this.unwatched(() => this.addon.ask(/** @type {number} */ (this.#socket), `${stringify(message)}\n${source}`));
    if (answer === undefined) {
      this.hangUp();
      return [];
    }
    const end = answer.indexOf('\n');
    return [parse(answer.slice(0, end)), answer.slice(end + 1)];
  }

  hasEnded() {
    const socket = this.#socket;
    return socket === undefined || this.unwatched(() => this.addon.hasEnded(socket)) > 0;
  }

  hangUp() {
    if (this.#socket !== undefined) this.addon.hangUp(this.#socket);
    this.#socket = undefined;
  }

  /** @param {import('../shared/messages.js').SkipCode} code @param {string} name @param {string} reason */
  skip(code, name, reason) {
    const key = `${name} ${reason}`;
    if (this.#said.has(key)) return;
    if (this.#said.size < MAX_SAID) this.#said.add(key);
    this.tell({ type: 'skipped', code, name, reason });
  }
}

module.exports = { Session };
