'use strict';
// Ways in which a Node is not idle in its event loop.

const { execFileSync } = require('node:child_process');
const cluster = require('node:cluster');
const { once } = require('node:events');
const fs = require('node:fs');
const { Worker } = require('node:worker_threads');

function step() {}

/** What Node has loaded while `work` ran. Nothing of ours may run in the middle of it. */
function loadedDuring(work) {
  const before = process.moduleLoadList.length;
  work();
  return process.moduleLoadList.slice(before);
}

function compute(ms) {
  for (const end = Date.now() + ms; Date.now() < end;);
}

const intrusions = [];
let [sent, heard] = [0, 0];

const jobs = {
  /** The loop turns, but never sleeps, and each turn has syscalls, a signal and a loop of its own. */
  churn() {
    process.on('SIGUSR2', () => heard++);
    const run = () => execFileSync('true');
    run();
    setImmediate(function turn() {
      intrusions.push(...loadedDuring(() => {
        run();
        compute(5);
        for (let i = 0; i < 20; i++) fs.existsSync('/');
      }));
      for (let i = 0; i < 5; i++, sent++) process.kill(process.pid, 'SIGUSR2');
      setImmediate(turn);
    });
  },
  async tally() {
    const due = sent;
    for (let turn = 0; turn < 3; turn++) await new Promise(setImmediate);
    return `${intrusions.length} intrusions, ${heard >= due && sent - heard <= 5 ? 'all' : 'not all'} signals`;
  },
  step,
  /** Until the file is there. */
  block(file) {
    console.log('blocking');
    while (!fs.existsSync(file)) execFileSync('sleep', ['0.2']);
  },
  spin(file) {
    console.log('blocking');
    while (!fs.existsSync(file)) compute(2);
  },
  leave(file) {
    process.on('exit', () => jobs.block(file));
    process.stdin.destroy();
  },
  async fork() {
    await once(cluster.fork(), 'message');
  },
  children: () => Object.values(cluster.workers).map((worker) => worker.process.pid).join(' '),
  /** Each lives a little longer than the last, so that some end as the agent comes. */
  async workers(count) {
    const codes = new Set();
    for (let i = 0; i < count; i++) {
      const worker = new Worker('setInterval(() => {}, 1)', { eval: true });
      await once(worker, 'online');
      await new Promise((resolve) => setTimeout(resolve, 3 * i));
      codes.add(await worker.terminate());
    }
    return [...codes].join();
  },
  async waitingWorker() {
    await once(new Worker('Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0)', { eval: true }), 'online');
  },
};

if (cluster.isWorker) process.send('up');
else require('./driver.cjs')(jobs);
