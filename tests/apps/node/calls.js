'use strict';
// Functions with known counts and times.

const fs = require('node:fs');
const os = require('node:os');
const vm = require('node:vm');
const { Worker } = require('node:worker_threads');

function add(a, b) { return a + b; }
const double = (x) => x * 2;
function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
function fail() { throw new Error('expected'); }
function relay() { fail(); }
function guard() { try { relay(); } catch { /* expected */ } }
function* pair() { yield 1; yield 2; }
async function twoAwaits() { await null; await null; }
async function rejects() { await null; fail(); }
function cold() { return 1; }
function sleep(ms) { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms); }
function outer(ms) { fib(5); sleep(ms); sleep(1); }
async function doze(ms) { await new Promise((resolve) => setTimeout(resolve, ms)); }
function readFile(path) { return fs.readFileSync(path).length; }
function down(n) { return n && 1 + down(n - 1); }

class Point {
  constructor(x) { this.x = x; }
  get size() { return this.x; }
}
class Implicit extends Point { tag = 1; }

// Three closures of one function, of which one gets warm and two get hot.
const scaler = (factor) => function scale(x) { return x * factor; };
const scalers = [scaler(1), scaler(2), scaler(3)];

// An inner function that gets warm, and has no live closure between calls.
function withInner(calls) {
  function inner(x) { return x + 1; }
  let sum = 0;
  for (let i = 0; i < calls; i++) sum = inner(sum);
  return sum;
}

const jobs = {
  counts(rounds, plain) {
    const Made = plain ? Point : Implicit;
    let sum = 0;
    for (let round = 0; round < rounds; round++) {
      for (let i = 0; i < 1000; i++) sum = add(sum, double(new Made(i).size)) | 0;
      sum += fib(10);
    }
    return sum;
  },
  async shapes(rounds) {
    for (let i = 0; i < rounds; i++) {
      guard();
      Array.from(pair());
      await twoAwaits();
      await rejects().catch(cold);
    }
  },
  closures(warm, hot) {
    for (let i = 0; i < warm; i++) scalers[0].call(null, i);
    for (const scale of scalers.slice(1)) Array.from({ length: hot }, scale);
    return withInner(warm);
  },
  async late(calls) {
    const folder = fs.mkdtempSync(`${os.tmpdir()}/late-`);
    fs.writeFileSync(`${folder}/late.cjs`, '\nexports.next = function common(x) { return x + 1; };');
    fs.writeFileSync(`${folder}/late.mjs`, '/* 😀 */\nexport const next = function modern(x) { return x + 1; };');
    const modules = [require(`${folder}/late.cjs`), await import(`${folder}/late.mjs`)];
    for (const { next } of modules) for (let i = 0; i < calls; i++) next(i);
    fs.rmSync(folder, { recursive: true });
  },
  hostile() {
    const name = JSON.stringify('\x1b[2J</script>\n;😀\x9b');
    return vm.runInThisContext(`({ ${name}() { return 1; } })[${name}]()`, { filename: '/\x1b]0;x\x07.js' });
  },
  longName: (length) => vm.runInThisContext(`(function ${'é'.repeat(length)}() {})()`, { filename: '/long.js' }),
  overflow() {
    try { return down(-1); } catch { return fib(3); }
  },
  /** Picoseconds a call. */
  time(calls) {
    const start = performance.now();
    for (let i = 0; i < calls; i++) add(i, i);
    return ((performance.now() - start) * 1e9) / calls;
  },
  /** Needs --allow-natives-syntax. */
  canOptimise: () => new Function('f', `%PrepareFunctionForOptimization(f); f(1, 2);
    %OptimizeFunctionOnNextCall(f); f(1, 2); return %ActiveTierIsTurbofan(f);`)(add),
  block(ms) {
    console.log('blocking');
    require('node:child_process').execFileSync('sleep', [String(ms / 1000)]);
  },
  spin(ms) {
    console.log('blocking');
    for (const end = Date.now() + ms; Date.now() < end;);
  },
  worker: () => new Promise((resolve) => new Worker('for (let i = 0; i < 9; i++) (() => i)()', { eval: true }).on('exit', resolve)),
  handleSignal: () => void process.on('SIGUSR1', () => console.log('signalled')),
  inspector: () => require('node:inspector').url() ?? 'closed',
  patched() {
    const { Agent, ClientRequest, IncomingMessage } = require('node:http');
    const methods = [Agent, ClientRequest, IncomingMessage, Performance].flatMap(({ prototype }) =>
      Object.values(Object.getOwnPropertyDescriptors(prototype)).map(({ value }) => String(value).length));
    return methods.join();
  },
  collect() { for (let i = 0; i < 10; i++) globalThis.gc(); },
  heapKb() {
    jobs.collect();
    return process.memoryUsage().heapUsed >> 10;
  },
  timed(ms) {
    performance.mark('begun');
    sleep(ms);
    return performance.measure('work', 'begun').duration;
  },
  load(path, ms) {
    require(path);
    return doze(ms);
  },
  exit: () => process.exit(3),
  nap: outer,
  doze,
  readFile,
};

require('./driver.cjs')(jobs);
