'use strict';
// One thread's batch, in the format of tracer-common's `batch.rs`.

const { toJson } = require('./text.js');

const tag = {
  ENTER: 1, RETURN: 2, THROW: 3, LEFT_OPEN: 4, COUNTED: 5, BIND: 7,
  HAND_OFF: 10, CALLBACK: 11, SUSPEND: 12, RESUME: 13, NOTE: 14,
};

// JavaScript has no cheap 64-bit integers, so lengths here count halves of words.
const HEADER = 8;
const CAPACITY = HEADER + 2 * 2048;
const LONGEST_RECORD = 6;
const HALF = 2 ** 32;

/**
 * @typedef {object} Outlet
 * @property {() => number} now The monotonic clock, in nanoseconds.
 * @property {(batch: Uint32Array, halves: number) => void} send
 * @property {() => void} wake Called when a batch gets its first record.
 */

class Records {
  #halves = new Uint32Array(CAPACITY);
  #bytes = new Uint8Array(this.#halves.buffer);
  #length = HEADER;
  #count = 0;
  #outlet;
  flushedAt = 0;

  /**
   * @param {{track: number, tid: number}} thread
   * @param {Outlet} outlet
   */
  constructor({ track, tid }, outlet) {
    this.track = this.#halves[0] = track;
    this.#halves[1] = tid;
    this.now = outlet.now;
    this.#outlet = outlet;
  }

  /** @param {number} kind @param {number} operand @param {number} time */
  add(kind, operand, time) {
    if (this.#length > CAPACITY - LONGEST_RECORD) this.flush(time);
    if (this.#length === HEADER) this.#outlet.wake();
    this.#word(time, (kind << 28) | (operand << 8) | ((time / HALF) & 0xff));
    this.#count++;
  }

  /** @param {number} low @param {number} high */
  #word(low, high) {
    const at = this.#length;
    this.#halves[at] = low;
    this.#halves[at + 1] = high;
    this.#length = at + 2;
  }

  /**
   * Adds a word to the last record. With the track in it, a token is unique in the whole program.
   * @param {number} token 0 for none.
   */
  addToken(token) {
    this.#word(token, token && this.track);
  }

  /** @param {number} id @param {number} level @param {number} count @param {number} thrown @param {number} nanos */
  counted(id, level, count, thrown, nanos) {
    if (this.#length > CAPACITY - LONGEST_RECORD) this.flush(0);
    this.add(tag.COUNTED, id, thrown * 256 + level);
    this.#word(count, count / HALF);
    this.#word(nanos, nanos / HALF);
  }

  /** @param {object} note For the runtime's own decoder. */
  note(note) {
    const text = toJson(note);
    const halves = 2 * Math.ceil(text.length / 8);
    const time = this.now();
    if (this.#length + halves > CAPACITY - LONGEST_RECORD) this.flush(time);
    this.add(tag.NOTE, text.length, time);
    for (let i = 0; i < text.length; i++) this.#bytes[4 * this.#length + i] = text.charCodeAt(i);
    this.#length += halves;
  }

  /** @param {number} [complete] No later record will be older than this. */
  flush(complete = this.now()) {
    if (this.#length === HEADER) return;
    const halves = this.#halves;
    halves[3] = this.#count;
    halves[4] = complete;
    halves[5] = complete / HALF;
    this.#outlet.send(halves, this.#length);
    halves[2] += this.#count;
    this.#count = 0;
    this.#length = HEADER;
    this.flushedAt = complete;
  }
}

module.exports = { Records, tag };
