'use strict';
// A line on stdin is the name of a job and a number.

const { realpathSync } = require('node:fs');
const readline = require('node:readline');

function heavy(state, steps) {
  for (let step = 0; step < steps; step++) state = Math.imul(state ^ (state >>> 7), 1664525);
  return state;
}

function light(state, steps) {
  for (let step = 0; step < steps; step++) state = Math.imul(state ^ (state >>> 7), 1664525);
  return state;
}

function both(state, steps) {
  return light(heavy(state, 3 * steps), steps);
}

function repeat(millis, steps) {
  let state = 1;
  for (const end = Date.now() + millis; Date.now() < end; ) state = both(state, steps);
  return state;
}

function hours(date) {
  return date.getHours();
}

function seconds(date) {
  return date.getUTCSeconds();
}

const jobs = {
  split: (millis) => repeat(millis, 100_000),
  inlined: (millis) => repeat(millis, 1000),
  library(rounds) {
    const text = JSON.stringify(Array(100_000).fill('word'));
    let length = 0;
    for (let round = 0; round < rounds; round++) length += JSON.parse(text).length;
    return length;
  },
  // Each closure is young, and moves or dies within milliseconds.
  closures(millis) {
    let kept = [];
    for (const end = Date.now() + millis; Date.now() < end; ) {
      kept = Array.from({ length: 1000 }, function young(_, index) {
        return { index, kept: kept.length };
      });
    }
    return kept.length;
  },
  // Each script's name and source are young, and are moved while it runs.
  scripts(count) {
    const young = (text) => Buffer.from(text).toString();
    const source = `\n\n(function fresh() {
      const kept = [];
      for (const end = Date.now() + 4; Date.now() < end; ) kept.push({ kept });
    }) // `;
    const { runInThisContext } = require('node:vm');
    // They outlive the job, so that none is freed before its samples are read.
    jobs.fresh = [];
    for (let index = 0; index < count; index++) {
      jobs.fresh.push(runInThisContext(young(source + index), young(`/fresh${index}.js`)));
      jobs.fresh.at(-1)();
    }
    return count;
  },
  sleep: (millis) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, millis),
  spin(millis) {
    for (const end = Date.now() + millis; Date.now() < end; );
  },
  pid: () => process.pid,
  resolve: () => realpathSync.native('/etc/passwd'),
  dates(count) {
    let sum = 0;
    for (let year = 0; year < count; year++) sum += seconds(new Date(year * 3e10)) + hours(new Date(year * 3e10));
    return sum;
  },
  // In nanoseconds: the gaps in a run of readings of the clock, which is what interrupts took of it.
  interrupted(millis) {
    let taken = 0;
    for (let last = performance.now(), end = last + millis; last < end; ) {
      const now = performance.now();
      if (now - last > 0.0005) taken += now - last;
      last = now;
    }
    return Math.round(taken * 1e6);
  },
  // In the interpreter, two copies of a loop can differ in speed by a fifth, so these share one.
  interpreted(millis) {
    function churn(state, steps) {
      for (let step = 0; step < steps; step++) state = Math.imul(state ^ (state >>> 7), 1664525);
      return state;
    }
    const heavy = (state) => churn(state, 300_000);
    const light = (state) => churn(state, 100_000);
    const both = (state) => light(heavy(state));
    const repeat = (state) => {
      for (const end = Date.now() + millis; Date.now() < end; ) state = both(state);
      return state;
    };
    return repeat(1);
  },
  // Returns its own time, in nanoseconds.
  request(calls) {
    const start = performance.now();
    let state = 1;
    for (let call = 0; call < calls; call++) state = light(state, 600);
    return Math.round((performance.now() - start) * 1e6) + (state & 1);
  },
};

readline.createInterface({ input: process.stdin }).on('line', (line) => {
  const [name, number] = line.split(' ');
  console.log('done', jobs[name](Number(number)));
});
console.log('ready');
