'use strict';
// Shares the pipe of a Chromium that this program drives, as Playwright does, with ajaxtrace. So no
// port is opened, and the browser needs ajaxtrace no more than its program does.

const { ChildProcess } = require('node:child_process');
const Module = /** @type {any} */ (require('node:module'));
const { Socket } = require('node:net');
const { setTimeout } = require('node:timers');
const { intercept } = require('../rewritten/callbacks.js');

const PIPE_FLAG = '--remote-debugging-pipe';
const CLOCK_FLAG = '--enable-benchmarking-api';
/** ajaxtrace's commands have ids from here on, as `chromium/protocol.rs` says. */
const FIRST_ID = 2 ** 30;
/** The program's first command waits so long for ajaxtrace's, or its first page could load unseen. */
const HEAD_START_MILLIS = 5000;
/** An id is at a message's start, and its session at its end. */
const EDGE = 100;
const END = Buffer.from([0]);
const { apply } = Reflect;
const { parse, stringify } = JSON;

/** @param {(message: Buffer) => void} take @returns {(chunk: Buffer) => void} Each message ends with a NUL. */
function splitting(take) {
  /** @type {Buffer[]} */
  const pieces = [];
  return (chunk) => {
    for (let end; (end = chunk.indexOf(0)) >= 0; chunk = chunk.subarray(end + 1)) take(Buffer.concat([...pieces.splice(0), chunk.subarray(0, end)]));
    pieces.push(chunk);
  };
}

/** @returns {() => string} The name of the test that Playwright is running. */
function testNamer() {
  const path = Object.keys(Module._cache).find((it) => it.endsWith('/node_modules/playwright/lib/index.js'));
  return () => {
    try {
      return Module._cache[path ?? ''].exports.test.info().titlePath.join(' › ');
    } catch {
      // No test is running.
      return '';
    }
  };
}

/** @param {Socket} ours @param {any} commands The pipe to the browser. @param {any} replies That from it. */
function relay(ours, commands, replies) {
  const [write, push] = [commands.write.bind(commands), replies.push.bind(replies)];
  /** @type {Set<string>} Ours, that with the browser itself first. */
  const sessions = new Set();
  /** @type {unknown[][] | undefined} */
  let held = [];
  const release = () => {
    held?.forEach((args) => write(...args));
    held = undefined;
  };
  setTimeout(release, HEAD_START_MILLIS).unref();
  const tell = (/** @type {Buffer} */ message) => ours.writable && ours.write(Buffer.concat([message, END]));

  const nameTest = testNamer();
  let test = '';
  commands.write = (/** @type {unknown[]} */ ...args) => {
    const name = nameTest();
    if (name !== test) tell(Buffer.from(stringify({ method: 'ajaxtrace.test', params: { name: (test = name) } })));
    return held ? held.push(args) > 0 : write(...args);
  };

  const route = splitting((message) => {
    const head = message.toString('latin1', 0, EDGE);
    const id = /^\{"id":(\d+)/.exec(head)?.[1];
    const session = /"sessionId":"(\w+)"\}$/.exec(message.toString('latin1', Math.max(0, message.length - EDGE)))?.[1];
    const isOurs = id ? Number(id) >= FIRST_ID : sessions.has(session ?? '');
    const opened = /^\{("id":\d+,"result"|"method":"Target.attachedToTarget","params"):\{"sessionId":"(\w+)"/.exec(head)?.[2];
    if (isOurs && opened) sessions.add(opened);
    if (isOurs || !(id || session)) tell(message);
    if (!isOurs) push(Buffer.concat([message, END]));
  });
  replies.push = (/** @type {Buffer | null} */ chunk) => (chunk === null ? push(null) : (route(chunk), true));
  replies.on('close', () => ours.end());

  ours.on('data', splitting((message) => {
    try {
      const { method } = parse(message.toString());
      if (commands.writable) write(Buffer.concat([message, END]));
      if (method === 'Target.setAutoAttach') release();
    } catch {
      // ajaxtrace was stopped in the middle of it.
    }
  }));
  ours.on('error', () => {}).on('close', () => {
    const detach = { id: FIRST_ID, method: 'Target.detachFromTarget', params: { sessionId: [...sessions][0] } };
    if (sessions.size > 0 && commands.writable) write(`${stringify(detach)}\0`);
    release();
  }).unref();
}

/** @param {import('./session.js').Session} session @param {string} lease */
function followBrowsers(session, lease) {
  intercept(ChildProcess.prototype, 'spawn', (spawn, child, args) => {
    const words = args[0]?.args;
    if (!Array.isArray(words) || !words.includes(PIPE_FLAG) || session.hasEnded()) return apply(spawn, child, args);
    args[0].args = words.flatMap((word) => (word === PIPE_FLAG ? [word, CLOCK_FLAG] : [word]));
    const result = apply(spawn, child, args);
    const [, , , commands, replies] = child.stdio ?? [];
    const fd = child.pid && commands && replies ? session.addon.connect(lease) : undefined;
    if (fd !== undefined) {
      session.addon.tell(fd, `${stringify({ type: 'browser', pid: child.pid })}\n`);
      relay(new Socket({ fd, readable: true, writable: true }), commands, replies);
    }
    return result;
  });
}

module.exports = { followBrowsers };
