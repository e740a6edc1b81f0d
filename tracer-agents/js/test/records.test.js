'use strict';

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { MAX_WORDS, Tag } = require('../shared/protocol.js');
const { Thread, describe } = require('./thread.js');

/** Each batch fits, holds whole records, and counts on from the one before. @param {Thread} thread */
function assertBatchesAddUp({ batches }) {
  let sent = 0;
  for (const { track, tid, first, records, words } of batches) {
    assert.deepEqual([track, tid, first, records], [3, 77, sent, describe(words).length]);
    assert.ok(words.length <= MAX_WORDS);
    sent += records;
  }
}

test('records wait for a flush, which sends them once and says until when they are complete', () => {
  const thread = new Thread();
  thread.records.flush();
  thread.records.add(Tag.ENTER, 7, thread.now);
  thread.records.add(Tag.RETURN, 0, thread.now);
  assert.deepEqual([thread.batches.length, thread.wakes], [0, 1]);
  thread.now = 2 ** 45 + 5;
  thread.records.flush();
  thread.records.flush();
  assert.deepEqual(thread.batches.map((batch) => batch.completeUntil), [thread.now]);
  thread.records.add(Tag.ENTER, 8, thread.now);
  assert.equal(thread.wakes, 2);
  assert.deepEqual(thread.take(), ['enter 7', 'return', 'enter 8']);
});

test('a full batch is sent, and no record is split or lost wherever the end falls', () => {
  for (let offset = 0; offset < 6; offset++) {
    const thread = new Thread();
    const expected = Array(offset).fill('return');
    expected.forEach(() => thread.records.add(Tag.RETURN, 0, thread.now));
    for (let n = 1; n <= MAX_WORDS; n++) {
      thread.records.counted(n, 1, 2, 1, 30);
      thread.records.add(Tag.HAND_OFF, 0, thread.now);
      thread.records.addToken(n);
      expected.push(`counted ${n} level 1: 2 calls, 1 threw, 30 ns`, `hand off ${n}`);
    }
    assert.equal(thread.batches.length, 5);
    assertBatchesAddUp(thread);
    assert.deepEqual(thread.take(), expected);
  }
});

test("a count's bits are never taken for the time until which a batch is complete", () => {
  const thread = new Thread();
  for (let n = 0; n < MAX_WORDS; n++) thread.records.counted(1, 0, 1000, 1000, 0);
  assert.deepEqual(new Set(thread.batches.map((batch) => batch.completeUntil)), new Set([0]));
});

test('the longest notes are cut to their limits, and each is whole in one batch', () => {
  const thread = new Thread();
  const text = '€'.repeat(5000);
  const request = { token: 1, protocol: 0, isMultiplexed: false, isSecure: false, method: text, target: text };
  for (let n = 0; n < 5; n++) {
    thread.records.add(Tag.ENTER, 7, thread.now);
    thread.records.notes.served({ ...request, socket: [text, 1, text, 2], traceparent: text, tracestate: text });
  }
  assert.equal(thread.batches.length, 4);
  assertBatchesAddUp(thread);
  assert.deepEqual(thread.take(), Array(5).fill(['enter 7', 'note']).flat());
});

test('a text that is cut within a pair of surrogates is still UTF-8', () => {
  const thread = new Thread();
  thread.records.notes.triggered({ token: 0, name: `a${'😀'.repeat(200)}` });
  const bytes = Buffer.from(BigUint64Array.from(thread.takeWords().slice(2)).buffer);
  const text = new TextDecoder('utf-8', { fatal: true }).decode(bytes.subarray(2, 2 + bytes.readUInt16LE()));
  assert.equal(text, `a${'😀'.repeat(149)}\ufffd`);
});
