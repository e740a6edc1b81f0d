'use strict';
// A service that does real work in JavaScript. Its argument is the script that exports that work.

const { readFileSync } = require('node:fs');
const { Session } = require('node:inspector');

const turn = () => new Promise(setImmediate);
const session = new Session();
const post = (method, params) => new Promise((resolve) => session.post(method, params, (_, result) => resolve(result)));
if (process.env.COVERED) {
  session.connect();
  session.post('Profiler.enable');
  session.post('Profiler.startPreciseCoverage', { callCount: true });
}

const work = require(process.argv[2]);
const samples = process.argv.slice(3).map((path) => readFileSync(path, 'utf8'));
let longestTurn = 0;

require('../driver.cjs')({
  once: () => require('node:crypto').createHash('sha1').update(work(...samples)).digest('hex'),
  /** Returns how many jobs it has done, each in a turn of its own. */
  async work(millis) {
    let jobs = 0;
    for (const end = Date.now() + millis; Date.now() < end; await turn(), jobs++) work(...samples);
    return jobs;
  },
  /** From now on it notes for how long its event loop is held up. */
  watch() {
    let last = performance.now();
    setInterval(() => {
      longestTurn = Math.max(longestTurn, performance.now() - last);
      last = performance.now();
    }, 1);
  },
  longestTurn: () => longestTurn,
  /** The calls of this script's functions since it was last asked, sorted. Needs COVERED. */
  async covered(script) {
    const { result } = await post('Profiler.takePreciseCoverage');
    const functions = result.filter(({ url }) => url.endsWith(script)).flatMap((it) => it.functions);
    const written = functions.filter(({ functionName }) => !functionName.startsWith('<'));
    return JSON.stringify(written.map(({ ranges }) => ranges[0].count).filter(Boolean).sort((a, b) => a - b));
  },
});
