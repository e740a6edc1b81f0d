'use strict';

const assert = require('node:assert/strict');
const { readFileSync } = require('node:fs');
const { test } = require('node:test');
const { Tag } = require('../shared/protocol.js');
const { Thread } = require('./thread.js');

const TIME = 0x77123456789a;

/** @param {string} text */
function parseValue(text) {
  const ends = /^(.*):(\d+)>(.*):(\d+)$/.exec(text);
  if (ends) return [ends[1], Number(ends[2]), ends[3], Number(ends[4])];
  return text === 'none' ? undefined : JSON.parse(text.replace(/^#/, ''));
}

/** @param {import('../shared/records.js').Records} records @param {string} name @param {Record<string, any>} fields */
function write(records, name, { function: id = 0, ...fields }) {
  const tag = Reflect.get(Tag, name.replace(/\B[A-Z]/g, '_$&').toUpperCase());
  if (tag === undefined) {
    Reflect.get(records.notes, name[0].toLowerCase() + name.slice(1)).call(records.notes, fields);
  } else if (tag === Tag.COUNTED) {
    records.counted(id, fields.level, fields.count, fields.threw, fields.nanos);
  } else {
    records.add(tag, id, TIME);
    for (const token of Object.values(fields)) records.addToken(token);
  }
}

test('every golden record is written as its words', () => {
  const golden = readFileSync(`${__dirname}/../../../tracer-common/tests/golden.txt`, 'utf8');
  const lines = golden.split('\n').filter((line) => /^\w/.test(line));
  assert.ok(lines.length > Object.keys(Tag).length);
  const thread = new Thread();
  thread.now = TIME;
  for (const line of lines) {
    const [record, words] = line.split(' -> ');
    const fields = [...record.matchAll(/ (\w+)=(\S+)/g)].map(([, field, value]) => [
      field.replace(/_(.)/g, (_, letter) => letter.toUpperCase()),
      parseValue(value),
    ]);
    write(thread.records, record.split(' ')[0], Object.fromEntries(fields));
    assert.equal(thread.takeWords().map((word) => word.toString(16)).join(' '), words, record);
  }
});
