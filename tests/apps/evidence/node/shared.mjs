// shared.mjs NODE_MODULES. Serves /WAY?job=N. All requests of a way share one library object, and
// each one's work spells N, or asks /backend?job=N.

import http from 'node:http';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import process from 'node:process';
import { pathToFileURL } from 'node:url';

const REQUESTS = 200;
const require = createRequire(join(process.argv[2], 'any.js'));
const load = async (name) => (await import(pathToFileURL(require.resolve(name)))).default;
const [PQueue, pLimit] = [await load('p-queue'), await load('p-limit')];
const [DataLoader, { createPool }, axios] = ['dataloader', 'generic-pool', 'axios'].map((name) => require(name));

function zero() {}
function one() {}
function spell(number) {
  for (let rest = number; rest > 0; rest >>= 1) (rest % 2 ? one : zero)();
}
function work(job) {
  spell(job);
}

const backend = (job) => `http://127.0.0.1:${server.address().port}/backend?job=${job}`;
const soon = () => new Promise(setImmediate);
const queue = new PQueue({ concurrency: 2 });
const limit = pLimit(2);
const pool = createPool({ create: async () => ({}), destroy: async () => {} }, { max: 2 });
const loader = new DataLoader(async (jobs) => jobs.map(work), { batchScheduleFn: (flush) => soon().then(flush), cache: false });
const client = axios.create({ proxy: false });
client.interceptors.request.use((config) => config);
let cached;

const ways = {
  queue: (job, all) => queue.add(() => {
    work(job);
    return all;
  }),
  limit: (job, all) => limit(() => {
    work(job);
    return all;
  }),
  pool: (job, all) => pool.use(() => {
    work(job);
    return all;
  }),
  async batch(job, all) {
    await all;
    await loader.load(job);
  },
  async acquire(job, all) {
    const connection = await pool.acquire();
    await all;
    work(job);
    await pool.release(connection);
  },
  cached(job, all) {
    cached ??= all.then(soon);
    return cached.then(() => work(job));
  },
  cachedFinally: (job, all) => all.finally(() => work(job)),
  // No traced code lies between the queue and the request.
  queuedFetch(job, all) {
    if (queue.pending === 0) [1, 2].forEach(() => queue.add(Promise.resolve.bind(Promise, all)));
    return queue.add(fetch.bind(null, backend(job)));
  },
  ownFetch: (job) => fetch(backend(job), { method: 'POST', body: 'a' }).then(() => work(job)),
  ownAxios: (job) => client.get(backend(job)).then(() => work(job)),
  ownGet: (job) => new Promise((resolve) => {
    http.get(backend(job), (reply) => reply.resume().on('end', () => resolve(work(job))));
  }),
};

const gates = new Map();

/** Settles once all of a way's requests have come. */
function arrive(way) {
  const gate = gates.get(way) ?? { count: 0 };
  gate.all ??= new Promise((resolve) => (gate.open = resolve));
  gates.set(way, gate);
  if (++gate.count === REQUESTS) setImmediate(gate.open);
  return gate.all;
}

const server = http.createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, 'http://any');
  const way = pathname.slice(1);
  await ways[way]?.(Number(searchParams.get('job')), arrive(way));
  response.end();
  if (way === 'exit') process.exit();
});
server.listen({ port: 0, host: '127.0.0.1', backlog: 1000 }, () => console.log('ready', server.address().port));
