'use strict';
// Keeps 64 requests in flight. Each is a flow of its own, and spells its number as `client.js` does.

const http = require('node:http');

const LANES = 64;
/** Numbers recur, so that they stay short, but only long after a request is over. */
const NUMBERS = 1021;

function zero() {}
function one() {}
function spell(n) {
  for (; n > 0; n >>= 1) (n & 1 ? one : zero)();
}

const agent = new http.Agent({ keepAlive: true });
const tally = { sent: 0, answered: 0, failed: 0 };
let isStopping = false;

function send(url, job, next) {
  spell(job);
  const signal = url.includes('/sleep') ? AbortSignal.timeout(100) : undefined;
  const request = http.get(url, { agent, signal, headers: { 'x-job': job } }, function onReply(reply) {
    spell(job);
    tally[reply.statusCode === 200 ? 'answered' : 'failed']++;
    reply.resume();
  });
  request.on('error', () => (tally.failed += signal?.aborted ? 0 : 1)).on('close', () => setImmediate(next));
}

require('./driver.cjs')({
  /** One in `abortEvery` is given up while the server works on it. */
  start(origin, ways, total, abortEvery) {
    const paths = ways.split(',').map((way) => `/hand?by=${way}`).concat('/plain');
    const lane = (resolve) => function next() {
      if (isStopping || tally.sent === total) return resolve();
      const number = ++tally.sent;
      send(origin + (number % abortEvery === 0 ? '/sleep?n=150' : paths[number % paths.length]), 1 + (number % NUMBERS), next);
    };
    this.lanes = Array.from({ length: LANES }, () => new Promise((resolve) => setImmediate(lane(resolve))));
  },
  inspector: () => require('node:inspector').url() ?? 'closed',
  tally: () => `${tally.sent} ${tally.answered} ${tally.failed}`,
  async stop() {
    isStopping = true;
    await Promise.all(this.lanes);
    return this.tally();
  },
});
