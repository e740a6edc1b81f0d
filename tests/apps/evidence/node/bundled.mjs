// For a bundler. It serves /WAY?job=N, whose work goes through a queue that the bundle holds.

import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import PQueue from 'p-queue';

function zero() {}
function one() {}
function spell(number) {
  for (let rest = number; rest > 0; rest >>= 1) (rest % 2 ? one : zero)();
}
function work(job) {
  spell(job);
}

const [queue, limit, cache] = [new PQueue({ concurrency: 2 }), pLimit(2), sleep(50)];
const ways = {
  queue: (job) => queue.add(() => sleep(1, work(job))),
  limit: (job) => limit(() => sleep(1, work(job))),
  passed: (job) => Promise.all([limit(sleep, 1), limit(work, job)]),
  cached: (job) => cache.then(() => work(job)),
};

const server = createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, 'http://shop');
  if (pathname === '/exit') return response.end(() => process.exit());
  await ways[pathname.slice(1)](Number(searchParams.get('job')));
  response.end();
});
server.listen({ port: 0, host: '127.0.0.1', backlog: 1000 }, () => console.log('ready', server.address().port));
