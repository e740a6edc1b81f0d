// A server by `Bun.serve` or `Deno.serve`, for the job in a header.

import process from 'node:process';

function zero() {}
function one() {}
function spell(number) {
  for (let rest = number; rest > 0; rest >>= 1) (rest % 2 ? one : zero)();
}
function work(job) {
  spell(job);
}

async function later(job) {
  await new Promise((resolve) => setTimeout(resolve, 20));
  work(job);
  return new Response('later', { status: 201 });
}

function handle(request) {
  const job = Number(request.headers.get('job'));
  const way = new URL(request.url).pathname;
  work(job);
  if (way === '/exit') setTimeout(() => process.exit(), 100);
  if (way === '/throws') throw new Error('no');
  if (way === '/rejects') return Promise.reject(new Error('no'));
  return way === '/later' ? later(job) : new Response('now');
}

const failed = (error) => new Response(error.message, { status: 500 });
const { Bun, Deno } = globalThis;
const options = { hostname: '127.0.0.1', port: 0 };
const server = Bun
  ? Bun.serve({ ...options, routes: { '/routed': { GET: handle } }, fetch: handle, error: failed })
  : Deno.serve({ ...options, onError: failed, onListen() {} }, handle);
console.log(`ready ${server.port ?? server.addr.port}`);
