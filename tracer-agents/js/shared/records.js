'use strict';
// One thread's batch.

const { notesFor } = require('./note-writer.js');
const protocol = require('./protocol.js');

const { LEVEL_BITS, OPERAND_BITS, TIME_BITS, Tag } = protocol;
// JavaScript has no cheap 64-bit integers, so places and lengths here count halves of words.
const TRACK = protocol.HEADER_TRACK / 4;
const TID = protocol.HEADER_TID / 4;
const FIRST_RECORD = protocol.HEADER_FIRST_RECORD / 4;
const RECORDS = protocol.HEADER_RECORDS / 4;
const COMPLETE_UNTIL = protocol.HEADER_COMPLETE_UNTIL / 4;
const POSITION = protocol.HEADER_POSITION / 4;
const HEADER = protocol.HEADER_BYTES / 4;
const CAPACITY = protocol.BUFFER_BYTES / 4;
const LONGEST_RECORD = 6;
const HALF = 2 ** 32;
const OPERAND_SHIFT = TIME_BITS - 32;
const TAG_SHIFT = OPERAND_SHIFT + OPERAND_BITS;
const HIGH_TIME = (1 << OPERAND_SHIFT) - 1;

/** The high half of a record's first word, without a time. @param {number} tag @param {number} operand */
function headOf(tag, operand) {
  return (tag << TAG_SHIFT) | (operand << OPERAND_SHIFT);
}

/** A batch that has the kernel watch the thread that fires it. @param {number} track @param {number} address Of its position. */
function announcement(track, address) {
  const batch = new Uint32Array(HEADER);
  batch[TRACK] = track;
  batch.set([address, address / HALF], POSITION);
  return batch;
}

/** @param {Uint32Array} batch */
function recordsIn(batch) {
  return batch[RECORDS];
}

/**
 * @typedef {object} Outlet
 * @property {() => number} now The monotonic clock, in nanoseconds.
 * @property {(batch: Uint32Array, halves: number) => void} send
 * @property {() => void} wake Called when a batch gets its first record.
 */

class Records {
  #halves;
  #length = HEADER;
  #count = 0;
  #outlet;
  flushedAt = 0;

  /**
   * @param {{track: number, tid: number, buffer?: Uint32Array}} thread
   * @param {Outlet} outlet
   */
  constructor({ track, tid, buffer = new Uint32Array(CAPACITY) }, outlet) {
    this.#halves = buffer;
    this.track = this.#halves[TRACK] = track;
    this.#halves[TID] = tid;
    this.notes = notesFor(track, (operand, fields, halves) => this.addNote(operand, fields, halves));
    this.now = outlet.now;
    this.#outlet = outlet;
  }

  /** @param {number} kind @param {number} operand @param {number} time */
  add(kind, operand, time) {
    if (this.#length > CAPACITY - LONGEST_RECORD) this.flush(time);
    if (this.#length === HEADER) this.#outlet.wake();
    this.#word(time, (kind << TAG_SHIFT) | (operand << OPERAND_SHIFT) | ((time / HALF) & HIGH_TIME));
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
    this.add(Tag.COUNTED, id, thrown * 2 ** LEVEL_BITS + level);
    this.#word(count, count / HALF);
    this.#word(nanos, nanos / HALF);
  }

  /** @param {number} operand @param {Uint32Array} fields @param {number} halves */
  addNote(operand, fields, halves) {
    const time = this.now();
    if (this.#length + halves > CAPACITY - LONGEST_RECORD) this.flush(time);
    // The fields go first, as the thread may be cut off between them.
    for (let i = 0; i < halves; i++) this.#halves[this.#length + 2 + i] = fields[i];
    this.add(Tag.NOTE, operand, time);
    this.#length += halves;
  }

  /** @param {number} [complete] No later record will be older than this. */
  flush(complete = this.now()) {
    if (this.#length === HEADER) return;
    const halves = this.#halves;
    halves[RECORDS] = this.#count;
    halves[COMPLETE_UNTIL] = complete;
    halves[COMPLETE_UNTIL + 1] = complete / HALF;
    this.#outlet.send(halves, this.#length);
    for (let i = HEADER; i < this.#length; i++) halves[i] = 0;
    halves[FIRST_RECORD] += this.#count;
    this.#count = 0;
    this.#length = HEADER;
    this.flushedAt = complete;
  }
}

module.exports = { Records, announcement, headOf, recordsIn };
