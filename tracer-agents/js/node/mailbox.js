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
    const { type } = message;
    if (type === 'answered' || type === 'completed') {
      // Half of a request's notes, which JSON would make twice as dear.
      this.#numbers[0] = type === 'answered' ? ANSWERED : COMPLETED;
      this.#numbers[1] = message.id;
      this.#numbers[2] = type === 'answered' ? message.status : Number(message.failed);
      this.#length[0] = this.#numbers.byteLength;
    } else {
      this.#length[0] = this.#text.write(stringify(message));
    }
    this.#mark(this.#memory);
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
