'use strict';
// Encodes the fields of notes. A note is handed on only once it is whole, as the stack may overflow
// at any call.

const { MAX_ADDRESS, MAX_WORDS, NOTE_LENGTH_BITS, Notes } = require('./protocol.js');
const { wellFormed } = require('./text.js');

/** @typedef {[clientAddress: string, clientPort: number, serverAddress: string, serverPort: number]} Ends */
/** @typedef {(operand: number, fields: Uint32Array, halves: number) => void} Commit */

const HALF = 2 ** 32;
const { min } = Math;
const { encodeURIComponent, unescape } = globalThis;
// JavaScript has no cheap 64-bit integers, so lengths here count halves of words.
const halves = new Uint32Array(2 * MAX_WORDS);
const bytes = new Uint8Array(halves.buffer);

class NoteWriter {
  #length = 0;
  #track;
  #commit;

  /** @param {number} track @param {Commit} commit */
  constructor(track, commit) {
    this.#track = track;
    this.#commit = commit;
  }

  begin() {
    this.#length = 0;
    return this;
  }

  /** @param {number} low @param {number} high */
  #word(low, high) {
    halves[this.#length++] = low;
    halves[this.#length++] = high;
  }

  number(number = 0) {
    this.#word(number, number / HALF);
  }

  flag(flag = false) {
    this.#word(flag ? 1 : 0, 0);
  }

  /** With the track in it, a token is unique in the whole program. */
  token(token = 0) {
    this.#word(token, token && this.#track);
  }

  /** @param {string | undefined} given @param {number} limit */
  text(given, limit) {
    const text = given ?? '';
    const start = 4 * this.#length + 2;
    let end = start;
    let seen = 0;
    for (let at = 0, length = min(text.length, limit); at < length; at++) {
      seen |= bytes[end++] = min(text.charCodeAt(at), 0x80);
    }
    if (seen >= 0x80) {
      // Firefox's workers have no `TextEncoder`.
      const utf8 = unescape(encodeURIComponent(wellFormed(text.slice(0, limit))));
      for (end = start; end < start + utf8.length; end++) bytes[end] = utf8.charCodeAt(end - start);
    }
    bytes[start - 2] = end - start;
    bytes[start - 1] = (end - start) >> 8;
    while (end % 8 !== 0) bytes[end++] = 0;
    this.#length = end / 4;
  }

  /** @param {Ends} [ends] */
  ends(ends) {
    if (!(ends?.[1] && ends[3])) return this.number(0);
    this.#word((ends[1] << 16) | ends[3], 0);
    this.text(ends[0], MAX_ADDRESS);
    this.text(ends[2], MAX_ADDRESS);
  }

  /** @param {number[] | undefined} numbers @param {number} limit */
  numbers(numbers, limit) {
    const kept = numbers?.slice(0, limit) ?? [];
    this.number(kept.length);
    for (const number of kept) this.number(number);
  }

  /** @param {number} kind */
  end(kind) {
    this.#commit((kind << NOTE_LENGTH_BITS) | (this.#length / 2), halves, this.#length);
  }
}

/** @param {number} track @param {Commit} commit */
function notesFor(track, commit) {
  return new Notes(new NoteWriter(track, commit));
}

module.exports = { NoteWriter, notesFor };
