'use strict';

const protocol = require('../shared/protocol.js');
const { Records } = require('../shared/records.js');

const { HEADER_BYTES, LEVEL_BITS, NOTE_LENGTH_BITS, OPERAND_BITS, TIME_BITS, Tag } = protocol;

/** @typedef {{track: number, tid: number, first: number, records: number, completeUntil: number, words: bigint[]}} Batch */

/** @param {bigint} word @param {number} from @param {number} count */
function bits(word, from, count) {
  return Number(BigInt.asUintN(count, word >> BigInt(from)));
}

/**
 * Each record in words, such as `enter 7` or `counted 7 level 0: 99 calls, 0 threw, 990 ns`.
 * @param {bigint[]} words
 */
function describe(words) {
  const found = [];
  for (let at = 0; at < words.length; ) {
    const head = words[at++];
    const [tag, operand] = [bits(head, TIME_BITS + OPERAND_BITS, 4), bits(head, TIME_BITS, OPERAND_BITS)];
    if (tag === Tag.COUNTED) {
      const [level, threw] = [bits(head, 0, LEVEL_BITS), bits(head, LEVEL_BITS, TIME_BITS - LEVEL_BITS)];
      found.push(`counted ${operand} level ${level}: ${words[at++]} calls, ${threw} threw, ${words[at++]} ns`);
    } else if (tag === Tag.NOTE) {
      at += operand % 2 ** NOTE_LENGTH_BITS;
      found.push('note');
    } else if (tag === Tag.HAND_OFF) {
      found.push(`hand off ${bits(words[at++], 0, 32)}`);
    } else {
      found.push({ [Tag.ENTER]: `enter ${operand}`, [Tag.RETURN]: 'return', [Tag.THROW]: 'throw' }[tag] ?? `tag ${tag}`);
    }
  }
  return found;
}

/** The records of track 3, with a clock that moves only when a test moves it. */
class Thread {
  now = 1000;
  wakes = 0;
  /** @type {Batch[]} */
  batches = [];
  records = new Records(
    { track: 3, tid: 77 },
    { now: () => this.now, send: (batch, halves) => this.#receive(batch, halves), wake: () => void this.wakes++ },
  );

  /** @param {Uint32Array} batch @param {number} halves */
  #receive(batch, halves) {
    const copy = Buffer.from(batch.slice(0, halves).buffer);
    this.batches.push({
      track: copy.readUInt32LE(protocol.HEADER_TRACK),
      tid: copy.readUInt32LE(protocol.HEADER_TID),
      first: copy.readUInt32LE(protocol.HEADER_FIRST_RECORD),
      records: copy.readUInt32LE(protocol.HEADER_RECORDS),
      completeUntil: Number(copy.readBigUInt64LE(protocol.HEADER_COMPLETE_UNTIL)),
      words: [...new BigUint64Array(copy.buffer, HEADER_BYTES)],
    });
  }

  /** The words written since this was last called. */
  takeWords() {
    this.records.flush();
    return this.batches.splice(0).flatMap((batch) => batch.words);
  }

  take() {
    return describe(this.takeWords());
  }
}

module.exports = { Thread, describe };
