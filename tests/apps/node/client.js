'use strict';
// Sends requests in many ways, many at a time. Every stretch of job n spells n in calls, and its
// requests carry n in a header that the servlet spells, so a trace can be checked against both.

const http = require('node:http');
const http2 = require('node:http2');
const https = require('node:https');
const vm = require('node:vm');

function zero() {}
function one() {}
function spell(n) {
  for (; n > 0; n >>= 1) (n & 1 ? one : zero)();
}

const headers = (n) => ({ 'x-job': String(n) });
const kept = new http.Agent({ keepAlive: true });
const few = new http.Agent({ keepAlive: true, maxSockets: 4 });
const secure = new https.Agent({ keepAlive: true, rejectUnauthorized: false });
let pool;
let session;

// Compiled without a file name, so it is not traced. It stands for a library that awaits first.
const library = new Function('url', 'options', 'delays', `return (async () => {
  for (let i = 0; i < delays; i++) await (i % 4 ? null : new Promise(setImmediate));
  return (await fetch(url, options)).text();
})()`);

function withCallback(client, agent) {
  return function send(n, url) {
    spell(n);
    return new Promise((resolve, reject) => {
      client.get(url, { agent, headers: headers(n) }, function onReply(reply) {
        spell(n);
        reply.on('end', resolve).resume();
      }).on('error', reject);
    });
  };
}

const ways = {
  keptAlive: withCallback(http, kept),
  queued: withCallback(http, few),
  fresh: withCallback(http, false),
  secure: withCallback(https, secure),
  multiplexed(n, url) {
    spell(n);
    const { origin, pathname } = new URL(url);
    session ??= http2.connect(origin, { rejectUnauthorized: false });
    return new Promise((resolve, reject) => {
      session.request({ ':path': pathname, ...headers(n) }).on('response', function onReply() {
        spell(n);
      }).on('end', resolve).on('error', reject).resume();
    });
  },
  async awaited(n, url) {
    spell(n);
    const reply = await fetch(url, { headers: headers(n), ...(n % 2 && { method: 'POST', body: 'a' }) });
    spell(n);
    await reply.text();
    spell(n);
  },
  chained(n, url) {
    spell(n);
    return fetch(url, { headers: headers(n) }).then(function onReply(reply) {
      spell(n);
      return reply.text();
    });
  },
  async pooled(n, url) {
    spell(n);
    void Response;
    const symbols = [2, 1].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));
    pool ??= new (symbols.map((symbol) => globalThis[symbol]).find(Boolean).constructor)({ connections: 4 });
    await (await fetch(url, { headers: headers(n), dispatcher: pool })).text();
    spell(n);
  },
  async throughLibrary(n, url) {
    spell(n);
    await library(url, { headers: headers(n) }, n % 12);
    spell(n);
  },
  async aborted(n, url) {
    spell(n);
    const options = { headers: headers(n), signal: AbortSignal.timeout(500) };
    const send = () => new Promise((resolve, reject) => http.get(url, options, resolve).on('error', reject));
    await (n % 2 ? fetch(url, options) : send()).catch(zero);
  },
};

let lastJob = 0;

require('./driver.cjs')({
  async run(way, url, jobs, atOnce) {
    const end = lastJob + jobs;
    async function lane() {
      // Beneath one call, the digits of so many jobs would be muted and lose their order.
      await null;
      while (lastJob < end) await ways[way](++lastJob, url);
    }
    await Promise.all(Array.from({ length: atOnce }, lane));
  },
  /** Makes young and old objects move, from now on. */
  churn() {
    require('node:v8').setFlagsFromString('--expose-gc');
    const gc = vm.runInNewContext('gc');
    setInterval(gc, 5, { type: 'minor' });
    setInterval(gc, 300);
  },
  async text(url, traceparent) {
    const options = { headers: traceparent ? { traceparent } : {} };
    const [reply] = await require('node:events').once(http.get(url, options), 'response');
    return `${(await reply.toArray()).join('')} ${await (await fetch(url, options)).text()}`;
  },
});
