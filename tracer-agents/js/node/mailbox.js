'use strict';
// Memory that the probes read: an ArrayBuffer, whose bytes never move. The layout is that of
// `mailbox` and `Context` in tracer-common's `v8.rs`.

const { Buffer } = require('node:buffer');

const NOTE_LENGTH = 8;
const CONTEXT = 16;
const NOTE = 48;
const SCRIPTS = 16 * 1024;
const MAX_SCRIPTS = 8 * 1024 * 1024;
const GREETING = 0x3a7a3a7a;

/** Indices into `Mailbox.context`. Every probe copies these numbers, so they cost no trap. */
const MADE = 0;
const RUNNING = 1;
const LISTENING = 2;
const REPLY = 3;

/** The first of a note's numbers, as `runtime/node/message.rs` reads them. */
const ANSWERED = 1;
const COMPLETED = 2;
const SENT = 3;
const CONNECTED = 4;

const NUMBERS_BYTES = 24;
const PORTS = 65536;

const { stringify } = JSON;

class Mailbox {
  #memory = new ArrayBuffer(SCRIPTS + MAX_SCRIPTS / 8);
  #length = new Uint32Array(this.#memory, NOTE_LENGTH, 1);
  #text = Buffer.from(this.#memory, NOTE, SCRIPTS - NOTE);
  #numbers = new Float64Array(this.#memory, NOTE, 3);
  #scripts = new Uint8Array(this.#memory, SCRIPTS);
  #mark;
  context = new Float64Array(this.#memory, CONTEXT, 4);

  /** @param {(memory: ArrayBuffer, ...more: number[]) => void} mark An empty, pinned function that the probes know. */
  constructor(mark) {
    this.#mark = mark;
    Buffer.from(this.#memory).write('ajaxmail');
  }

  /**
   * Shows the probes where the mailbox is.
   * @param {number} thread 0 for the main thread, or the number that ajaxtrace gave a worker.
   */
  greet(thread) {
    if (thread) this.#mark(this.#memory, GREETING, thread);
    this.note({ type: 'hello' });
  }

  /**
   * Sends a message through the ring, in order with the calls.
   * @param {any} message
   */
  note(message) {
    this.#length[0] = this.#writeBriefly(message) || this.#text.write(stringify(message));
    this.#mark(this.#memory);
  }

  /**
   * The notes that every request has, which JSON would make far dearer at both ends.
   * @param {any} message
   * @returns {number} The length, or 0 if it is another.
   */
  #writeBriefly(message) {
    const { type, id, socket, lineage } = message;
    if (type === 'answered') return this.#write(ANSWERED, id, message.status);
    if (type === 'completed') return this.#write(COMPLETED, id, Number(message.failed));
    if (type === 'sent' && lineage?.length === 0) {
      return this.#write(SENT, id, 0, `${message.method}\0${message.origin}\0${message.target}`);
    }
    if (type === 'connected' && socket) {
      const packed = (Number(message.unsent) * PORTS + socket[1]) * PORTS + socket[3];
      return this.#write(CONNECTED, id, packed, `${socket[0]}\0${socket[2]}\0${message.traceparent ?? ''}`);
    }
    return 0;
  }

  /** @param {number} kind @param {number} id @param {number} value @param {string} [text] */
  #write(kind, id, value, text) {
    this.#numbers[0] = kind;
    this.#numbers[1] = id;
    this.#numbers[2] = value;
    return NUMBERS_BYTES + (text ? this.#text.write(text, NUMBERS_BYTES) : 0);
  }

  /**
   * @param {number} scriptId
   * @returns {boolean} Whether there is room for it.
   */
  markTraced(scriptId) {
    this.#scripts[scriptId >> 3] |= 1 << (scriptId & 7);
    return scriptId < MAX_SCRIPTS;
  }
}

module.exports = { Mailbox, MADE, RUNNING, LISTENING, REPLY };
