'use strict';

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { Turns } = require('../page/turns.js');
const { packageOf } = require('../shared/packages.js');
const { Tag } = require('../shared/protocol.js');
const { Stack } = require('../shared/stack.js');
const { Thread } = require('./thread.js');

function page() {
  const { records } = new Thread();
  const stack = new Stack(records, false, null);
  const turns = new Turns(stack, records);
  return { stack, turns, first: turns.fresh('click'), second: turns.fresh('click') };
}

test('later work stays with its flow only while no other has acted', () => {
  const { turns, first, second } = page();
  assert.equal(turns.due(turns.defer(first, 0), 'timer').flow, first.flow);
  const [shared, own] = [turns.defer(first, 0), turns.defer(first, 0)];
  turns.act(second);
  assert.equal(turns.due(shared, 'timer').name, 'timer');
  assert.equal(turns.due(own, 'timer', true).flow, first.flow);
});

test("a queue may hold the work of a flow whose message is still waiting", () => {
  const { turns, first, second } = page();
  const message = turns.defer(first, 'queue');
  assert.equal(turns.due(turns.defer(second, 'queue'), 'microtask').name, 'microtask');
  assert.equal(turns.due(message, 'message').name, 'message');
  assert.equal(turns.due(turns.defer(second, 'queue'), 'microtask').flow, second.flow);
});

test("a hidden loop leaves its flow after a second, and then disturbs no other's work", () => {
  const { turns, first, second } = page();
  let context = first;
  let rounds = 0;
  for (; context.flow === first.flow; rounds++) context = turns.due(turns.defer(context, 100), 'timer');
  assert.equal(rounds, 11);
  const render = turns.defer(second, 'frame');
  turns.due(turns.defer(context, 100), 'timer');
  assert.equal(turns.due(render, 'frame').flow, second.flow);
});

test('a function that sets a timer for itself is a loop at once', () => {
  const { stack, turns, first } = page();
  stack.enterTimed(7, Tag.ENTER);
  assert.deepEqual([7, 8].map((id) => turns.due(turns.defer(first, 5, id), 'timer').name), ['timer', 'click']);
});

test('a file that is a library is named for its package', () => {
  const paths = {
    '/node_modules/.vite/deps/react-dom_client.js': 'react-dom',
    '/.angular/cache/1/shop/vite/deps/@angular_common_http.js': '@angular/common',
    '/node_modules/.vite/deps/core-Bw3jM68r.js': '(libraries)',
    '/node_modules/.pnpm/a@1/node_modules/@a/b/c.js': '@a/b',
    '/js/jquery-3.6.0.min.js': 'jquery',
    '/@vite/client': 'vite',
    '/src/invite/form-helper.js': '',
  };
  assert.deepEqual(Object.keys(paths).map(packageOf), Object.values(paths));
});
