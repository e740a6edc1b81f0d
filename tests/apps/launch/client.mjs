// client.mjs WAY URL COUNT. Callers and callbacks spell their job's number, as the servlet does.

import http from 'node:http';
import process from 'node:process';

function zero() {}
function one() {}
function spell(number) {
  for (let rest = number; rest > 0; rest >>= 1) (rest % 2 ? one : zero)();
}

const [way, url, count] = process.argv.slice(2);

function viaFetch(job, done) {
  spell(job);
  fetch(url, { headers: { 'x-job': job } })
    .then(function read(reply) { return reply.text(); })
    .then(function replied() { spell(job); done(); });
}

async function viaAwait(job, done) {
  await null;
  spell(job);
  await (await fetch(url, { headers: { 'x-job': job } })).text();
  done();
}

function viaHttp(job, done) {
  spell(job);
  http.get(url, { headers: { 'x-job': job } }, function replied(reply) {
    spell(job);
    reply.on('end', done).resume();
  });
}

const ask = { viaFetch, viaAwait, viaHttp }[way];
await Promise.all(Array.from({ length: Number(count) }, (_, index) => new Promise((done) => ask(index + 1, done))));
