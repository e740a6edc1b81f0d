'use strict';

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { MAX_MUTED_LEVELS, Tag } = require('../shared/protocol.js');
const { Stack } = require('../shared/stack.js');
const { Thread } = require('./thread.js');

const [ROOT, OUTER, INNER, RARE] = [1, 2, 3, 4];

/** A thread within its root call. */
class Flow extends Thread {
  /** @param {boolean} mayMute @param {Uint32Array | null} position */
  constructor(mayMute = true, position = null) {
    super();
    this.stack = new Stack(this.records, mayMute, position);
    this.root = this.stack.enterTimed(ROOT, Tag.ENTER);
  }

  /** @param {number} id @param {number} nanos Its own time. */
  call(id, nanos, body = () => {}, end = Tag.RETURN) {
    const path = this.stack.enter(this.stack.top ?? this.root, id);
    this.now += nanos;
    body();
    this.stack.leave(path, end);
  }

  /** Returns the records of so many calls. @param {number} times @param {() => void} call */
  repeat(times, call) {
    this.take();
    for (let time = 0; time < times; time++) call();
    return this.take();
  }

  end() {
    this.stack.leave(this.root, Tag.RETURN);
    return this.take();
  }
}

/** @param {number} times @param {number} id */
function timed(times, id) {
  return Array(times).fill([`enter ${id}`, 'return']).flat();
}

test('after 100 short calls the next are counted, with their throws and their mean time', () => {
  const flow = new Flow();
  assert.deepEqual(flow.repeat(150, () => flow.call(OUTER, 40)), timed(100, OUTER));
  flow.call(OUTER, 40, undefined, Tag.THROW);
  assert.deepEqual(flow.end(), ['counted 2 level 0: 51 calls, 1 threw, 2040 ns', 'return']);
});

test('nothing is muted at 10 µs, or with muting off', () => {
  for (const [flow, nanos] of /** @type {const} */ ([[new Flow(), 10_000], [new Flow(false), 1]])) {
    assert.deepEqual(flow.repeat(300, () => flow.call(OUTER, nanos)), timed(300, OUTER));
  }
});

test('one muted call in 100 is timed, and a slow one ends the muting', () => {
  const flow = new Flow();
  flow.repeat(100, () => flow.call(OUTER, 40));
  const counted = 'counted 2 level 0: 99 calls, 0 threw, 3960 ns';
  assert.deepEqual(flow.repeat(100, () => flow.call(OUTER, 40)), [counted, ...timed(1, OUTER)]);
  assert.deepEqual(flow.repeat(103, () => flow.call(OUTER, 50_000)), [counted, ...timed(4, OUTER)]);
});

test('a function is muted on one path and not on another', () => {
  const flow = new Flow();
  flow.repeat(100, () => flow.call(INNER, 40));
  const records = flow.repeat(1, () => flow.call(OUTER, 0, () => flow.call(INNER, 40)));
  assert.deepEqual(records, ['enter 2', 'enter 3', 'return', 'return']);
});

test('muted calls within muted calls are counted by their levels', () => {
  const flow = new Flow();
  flow.repeat(110, () => flow.call(OUTER, 10, () => flow.call(INNER, 40)));
  const counts = ['counted 2 level 0: 10 calls, 0 threw, 500 ns', 'counted 3 level 1: 10 calls, 0 threw, 400 ns'];
  assert.deepEqual(flow.end(), [...counts, 'return']);
});

test('a muted call is timed once a new callee or a hand-off needs it for a parent', () => {
  const flow = new Flow();
  flow.repeat(102, () => flow.call(OUTER, 40));
  flow.call(OUTER, 40, () => flow.call(RARE, 1));
  assert.deepEqual(flow.take(), ['counted 2 level 0: 2 calls, 0 threw, 80 ns', 'enter 2', 'enter 4', 'return', 'return']);
  flow.call(OUTER, 40, () => assert.deepEqual([flow.stack.nameInnermost(), flow.stack.nameInnermost()], [1, 1]));
  assert.deepEqual(flow.end(), ['enter 2', 'hand off 1', 'return', 'return']);
});

test("the kernel is told of a flow's track and of its running muted calls", () => {
  const position = new Uint32Array(2 + MAX_MUTED_LEVELS);
  const flow = new Flow(true, position);
  flow.repeat(100, () => flow.call(OUTER, 10, () => flow.call(INNER, 40)));
  flow.call(OUTER, 10, () => flow.call(INNER, 40, () => assert.deepEqual([...position.slice(0, 4)], [3, 2, OUTER, INNER])));
  assert.deepEqual([...position.slice(0, 2)], [3, 0]);
  flow.end();
  assert.equal(position[0], 0);
});

test('every call is timed or counted, in recursion deeper than muted calls may nest', () => {
  const flow = new Flow();
  const depth = MAX_MUTED_LEVELS + 5;
  let calls = 0;
  /** @param {number} left */
  const descend = (left) => flow.call(OUTER, 1, () => (calls++, left > 1 && descend(left - 1)));
  let round = 0;
  const records = [...flow.repeat(1000, () => descend(1 + (round++ % depth))), ...flow.end()];
  const counts = records.map((record) => Number(/(\d+) calls/.exec(record)?.[1] ?? record === 'enter 2'));
  assert.equal(counts.reduce((sum, count) => sum + count), calls);
  assert.ok(records.some((record) => record.includes(`level ${MAX_MUTED_LEVELS - 1}:`)));
});
