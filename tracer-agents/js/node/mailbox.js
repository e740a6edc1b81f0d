'use strict';
// Memory that the stubs read: an ArrayBuffer, whose bytes never move. `Mailbox` in tracer-common's
// `stubs.rs` describes it.

const { notesFor } = require('../shared/note-writer.js');
const protocol = require('../shared/protocol.js');
const { headOf } = require('../shared/records.js');

const { Tag } = protocol;

/** Indices into `Mailbox.context`. */
const MADE = protocol.MAILBOX_MADE / 8;
const REACTION = protocol.MAILBOX_REACTION / 8;
const LISTENING = protocol.MAILBOX_LISTENING / 8;
const REPLY = protocol.MAILBOX_REPLY / 8;
const OWNER = protocol.MAILBOX_OWNER / 8;
const IS_GIVEN = protocol.MAILBOX_IS_GIVEN / 8;
const LENGTH = protocol.MAILBOX_LENGTH / 8;
/** Indices into `Mailbox.memory`. */
const INNERMOST = protocol.MAILBOX_INNERMOST / 4;
const IS_BLIND = protocol.MAILBOX_IS_BLIND / 4;
const IS_VALUED = protocol.MAILBOX_IS_VALUED / 4;
const WORDS = protocol.MAILBOX_WORDS / 4;

class Mailbox {
  /** In halves of words. */
  memory = new Uint32Array(protocol.MAILBOX_BYTES / 4);
  context = new Float64Array(this.memory.buffer);
  /** Where the records end that wait for the next. */
  #held = WORDS;
  #mark;

  /**
   * @param {number} track
   * @param {() => void} mark An empty, pinned function that the stubs know. Unlike a call of the
   *   addon, it shows them the stack.
   */
  constructor(track, mark) {
    this.#mark = mark;
    this.notes = notesFor(track, (operand, fields, halves) => this.#send(this.#write(this.#held, Tag.NOTE, operand, fields, halves)));
    /** One of these gives the innermost call a token, and goes with the next of the others. */
    this.heldNotes = notesFor(track, (operand, fields, halves) => {
      this.#held = this.#write(this.#write(WORDS, Tag.HAND_OFF, 0, fields, 0), Tag.NOTE, operand, fields, halves);
    });
  }

  /** @param {number} token Of the served request that the thread works for, until `unbind`. */
  bind(token) {
    this.memory[WORDS + 1] = headOf(Tag.BIND, 1);
    this.memory[WORDS + 2] = token;
    this.#send(WORDS + 4);
  }

  /** @param {number} mark Of the call that the thread works for, until `unbind`. With 0 it works for nobody. */
  takeUp(mark) {
    if (mark !== 0) this.notes.owned({ mark });
    this.memory[WORDS + 1] = headOf(Tag.TAKE_UP, 0);
    this.#send(WORDS + 2);
  }

  unbind() {
    this.memory[WORDS + 1] = headOf(Tag.RETURN, 0);
    this.#send(WORDS + 2);
  }

  /** A wrapper that the program has wrapped in turn may still write here. */
  close() {
    this.#mark = () => {};
  }

  /**
   * @param {number} at @param {number} tag @param {number} operand @param {Uint32Array} rest @param {number} halves
   * @returns {number} Where the record ends.
   */
  #write(at, tag, operand, rest, halves) {
    const { memory } = this;
    memory[at + 1] = headOf(tag, operand);
    for (let i = 0; i < halves; i++) memory[at + 2 + i] = rest[i];
    return at + 2 + halves;
  }

  /** @param {number} end */
  #send(end) {
    this.context[LENGTH] = (end - WORDS) / 2;
    this.#held = WORDS;
    this.#mark();
  }
}

module.exports = { Mailbox, MADE, REACTION, LISTENING, REPLY, OWNER, IS_GIVEN, INNERMOST, IS_BLIND, IS_VALUED };
