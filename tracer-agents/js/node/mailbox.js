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
  /** How many of those wait for the next record. */
  #held = 0;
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
    this.#send(0);
    return {
      notes: notesFor(thread, (operand, fields, halves) => this.#send(this.#write(this.#held, Tag.NOTE, operand, fields, halves))),
      /** One of these goes with the next of the others, and so costs no trap. */
      heldNotes: notesFor(thread, (operand, fields, halves) => void (this.#held = this.#write(0, Tag.NOTE, operand, fields, halves))),
    };
  }

  /** @param {number} token Of the served request that the thread works for, until `unbind`. */
  bind(token) {
    this.#send(this.#write(0, Tag.BIND, 0, [token, this.#thread], 2));
  }

  unbind() {
    this.#send(this.#write(0, Tag.RETURN, 0, [], 0));
  }

  /**
   * @param {number} at @param {number} tag @param {number} operand @param {ArrayLike<number>} rest @param {number} halves
   * @returns {number} Where the record ends.
   */
  #write(at, tag, operand, rest, halves) {
    this.#halves[at + 1] = headOf(tag, operand);
    for (let i = 0; i < halves; i++) this.#halves[at + 2 + i] = rest[i];
    return at + 2 + halves;
  }

  /** @param {number} halves So many go through the ring, in order with the calls. */
  #send(halves) {
    this.#length[0] = 4 * halves;
    this.#held = 0;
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
