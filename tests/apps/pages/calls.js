'use strict';
// Functions with known counts and times.

function add(a, b) { return a + b; }
function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
function fail() { throw new Error('expected'); }
function guard() { try { fail(); } catch { /* expected */ } }
function* pair() { yield 1; yield 2; }
async function twoAwaits() { await null; await null; }
async function rejects() { await null; fail(); }
function spin(ms) { for (const end = performance.now() + ms + 1; performance.now() < end;); }
function down(n) { return n && 1 + down(n - 1); }
function bottomless() { bottomless(); }
function doze(ms) { return new Promise((resolve) => setTimeout(resolve, ms)); }
function once(target, type) { return new Promise((resolve) => target.addEventListener(type, resolve, { once: true })); }
function viaText() {}

class Point {
  constructor(x) { this.x = x; }
  get size() { return this.x; }
}

const box = document.getElementById('box');
document.getElementById('button').addEventListener('click', function listener() {});

window.viaText = viaText;
window.jobs = {
  counts(rounds) {
    let sum = 0;
    for (let round = 0; round < rounds; round++) {
      for (let i = 0; i < 1000; i++) sum = add(sum, Math.abs(i));
      sum += fib(10) + box.childElementCount;
    }
    return sum;
  },
  async shapes() {
    guard();
    const [first, second] = pair();
    await twoAwaits();
    await rejects().catch(function recover() {});
    const sum = [1, 2, 3].map(function each(x) { return new Point(x).size; }).length;
    return sum + first + second + eval('viaText(), 1') + new Function('viaText(); return 1')();
  },
  async elsewhere() {
    setTimeout('viaText()');
    const { fromModule } = await import('./module.mjs');
    const frame = Object.assign(document.createElement('iframe'), { srcdoc: '<script>(function inFrame() {})()</script>' });
    await once(document.body.appendChild(frame), 'load');
    await doze(20);
    return fromModule() + await this.ask('square', 7);
  },
  async ask(job, argument) {
    window.worker ??= new Worker('worker.js');
    window.worker.postMessage([job, argument]);
    return (await once(window.worker, 'message')).data;
  },
  inline() {},
  nap(ms) { fib(5); spin(ms); },
  // The timer starts once the call is suspended, so that all its time is a wait.
  async dozing(ms) { await Promise.resolve(ms).then(doze); },
  overflow() {
    try { bottomless(); } catch (error) { return error.name + down(100); }
  },
  resize() {
    box.style.width = `${100 + Math.random() * 100}px`;
    return box.offsetWidth > 0;
  },
  timed(ms) {
    performance.mark('begun');
    spin(ms);
    return performance.measure('work', 'begun').duration;
  },
  litter() {
    for (let i = 0; i < 40; i++) window.litter = new ArrayBuffer(32 << 20);
  },
  isDebugged: () => new Promise((resolve) => setTimeout(() => resolve(new Error().stack.includes('setTimeout handler*')))),
  timeBuiltIn(calls) {
    let sum = 0;
    const start = performance.now();
    for (let i = 0; i < calls; i++) sum += Math.abs(-1);
    return ((performance.now() - start) * 1e9) / sum;
  },
  /** In picoseconds a call. */
  time(calls) {
    let sum = 0;
    const start = performance.now();
    for (let i = 0; i < calls; i++) sum = add(sum, 1);
    return ((performance.now() - start) * 1e9) / sum;
  },
};
