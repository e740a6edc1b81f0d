'use strict';
// Memory that the probes read: an ArrayBuffer, whose bytes never move. The layout is that of
// `mailbox` and `Context` in tracer-common's `v8.rs`.

const { Buffer } = require('node:buffer');
const { notesFor } = require('../shared/note-writer.js');
const { Tag } = require('../shared/protocol.js');
const { headOf } = require('../shared/records.js');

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

class Mailbox {
  #memory = new ArrayBuffer(SCRIPTS + MAX_SCRIPTS / 8);
  #length = new Uint32Array(this.#memory, NOTE_LENGTH, 1);
  /** Records as a batch has them, without their times. */
  #halves = new Uint32Array(this.#memory, NOTE, (SCRIPTS - NOTE) / 4);
  #used = 0;
  #thread = 0;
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
    this.#thread = thread;
    this.#send();
    /** @type {import('../shared/note-writer.js').Commit} */
    const add = (operand, fields, halves) => {
      this.#add(0, headOf(Tag.NOTE, operand));
      for (let i = 0; i < halves; i++) this.#halves[this.#used++] = fields[i];
    };
    return {
      notes: notesFor(thread, (operand, fields, halves) => (add(operand, fields, halves), this.#send())),
      /** These go with the next of the others, and so cost no trap. */
      heldNotes: notesFor(thread, add),
    };
  }

  /** @param {number} token Of the served request that the thread works for, until `unbind`. */
  bind(token) {
    this.#add(0, headOf(Tag.BIND, 0));
    this.#add(token, this.#thread);
    this.#send();
  }

  unbind() {
    this.#add(0, headOf(Tag.RETURN, 0));
    this.#send();
  }

  /** @param {number} low @param {number} high */
  #add(low, high) {
    this.#halves[this.#used++] = low;
    this.#halves[this.#used++] = high;
  }

  /** Through the ring, in order with the calls. */
  #send() {
    this.#length[0] = 4 * this.#used;
    this.#used = 0;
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
