/* global __filename */
// Does one of everything in the table of `docs/runtimes.md`, in whichever runtime runs it.

function tiny() {}
function inWorker() {}
function evaluatedCode() { return eval('(function evaluated() {})()'); }
class Thing {}

function startWorker() {
  if (typeof document === 'object') return new Worker('features.js');
  return new (require('node:worker_threads').Worker)(__filename).unref();
}

function features() {
  for (let i = 0; i < 5000; i++) tiny();
  globalThis.kept = new Thing(Math.hypot(3, 4));
  performance.measure('measured');
  evaluatedCode();
  startWorker();
  for (let i = 0; i < 40; i++) globalThis.litter = new ArrayBuffer(32 << 20);
  if (typeof document === 'object') document.title = document.documentElement.offsetWidth;
  setTimeout(function lastOfAll() {
    console.log('done');
    if (globalThis.Bun || globalThis.Deno) globalThis.process.exit();
  }, 1500);
}

const isWorker = typeof importScripts === 'function' || (typeof require === 'function' && !require('node:worker_threads').isMainThread);
if (isWorker) {
  // An attached Node's worker is traced only from a little after its start.
  setTimeout(inWorker, 700);
  // Bun 1.3 can crash when a worker ends, traced or not.
  setInterval(() => {}, 1000);
} else {
  features();
}
