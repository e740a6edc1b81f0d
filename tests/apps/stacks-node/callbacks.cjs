// callbacks.cjs NODE_MODULES own|awaits|queue. Serves /WAY, for the job in a header, whose work comes
// after a timer, a callback or a stream of Node's, or after the awaits or the queue of an unknown library.

const crypto = require('node:crypto');
const fs = require('node:fs');
const http = require('node:http');
const { createRequire } = require('node:module');
const { join } = require('node:path');
const process = require('node:process');
const { Transform, Writable, pipeline } = require('node:stream');
const { promisify } = require('node:util');
const zlib = require('node:zlib');
const { work } = require('./spell.cjs');

const load = createRequire(join(process.argv[2], 'any.js'));
const [async, Bottleneck, Koa] = ['async', 'bottleneck', 'koa'].map(load);
// Each job is a traced function, which the library passes on from the one before.
const queue = async.queue((job, done) => fs.createReadStream(__filename).on('end', done).resume(job()), 2);
const limiter = new Bottleneck({ maxConcurrent: 2 });

const waiting = [];
const later = (job, end) => end(work(job));
function flush() {
  waiting.splice(0).reverse().forEach((next) => next());
}

const ways = {
  timeout: (job, end) => setTimeout(() => end(work(job)), 5),
  immediate: (job, end) => setImmediate(() => end(work(job))),
  tick: (job, end) => process.nextTick(() => end(work(job))),
  microtask: (job, end) => queueMicrotask(() => end(work(job))),
  file: (job, end) => fs.readFile(__filename, () => fs.stat(__filename, () => end(work(job)))),
  hash: (job, end) => crypto.pbkdf2('a', 'b', 1, 8, 'sha1', () => zlib.gzip('a', () => end(work(job)))),
  async promisified(job, end) {
    end(await promisify(setTimeout)(1, 'kept'), work(job));
  },
  listener: (job, end) => fs.createReadStream(__filename).on('end', () => end(work(job))).resume(),
  piped(job, end) {
    const last = new Transform({ transform: (chunk, _, done) => done(null, chunk, work(job)) });
    pipeline(fs.createReadStream(__filename), last, new Writable({ write: (_, __, done) => done() }), () => end());
  },
  named(job, end) {
    setTimeout(later, 5, job, end);
  },
  // The application's own permit and batch each give a timer another request's work.
  queuedByHand(job, end) {
    if (waiting.push(() => end(work(job))) % 2 === 0) waiting.splice(0).forEach((next) => setImmediate(next));
  },
  queuedInBatch(job, end) {
    if (waiting.push(() => end(work(job))) === 1) setTimeout(flush, 20);
  },
  queuedInArrow(job, end) {
    waiting.push(() => end(work(job)));
    setTimeout(() => flush(), 20);
  },
  queuedByKind(job, end) {
    if (waiting.push(() => end(work(job))) === 1) setTimeout(() => flush(typeof job), 20);
  },
  queued: (job, end) => queue.push(() => end(work(job))),
};

function route(request, response) {
  if (request.url === '/exit') response.end(() => process.exit());
  else ways[request.url.split(/[/?]/)[1]](Number(request.headers.job), (text) => response.end(text));
}

function handle({ req, res }) {
  if (req.url === '/exit') route(req, res);
  else res.writeHead(200).end(work(Number(req.headers.job)));
}
const listeners = {
  own: () => route,
  awaits: () => new Koa().use(load('koa-bodyparser')()).use(handle).callback(),
  queue: () => new Koa().use(limiter.wrap(handle)).callback(),
};
const server = http.createServer(listeners[process.argv[3]]());
server.listen({ port: 0, host: '127.0.0.1', backlog: 1000 }, () => console.log('ready', server.address().port));
