'use strict';
// An HTTP server in two cluster children, each of which has its requests' work done by a worker.

const cluster = require('node:cluster');
const { once } = require('node:events');
const http = require('node:http');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');

function square(n) { return n * n; }

function serve() {
  const worker = new Worker(__filename);
  let last = Promise.resolve();
  http.createServer(function handle(request, response) {
    last = last.then(async () => {
      worker.postMessage(3);
      response.end(String(await once(worker, 'message')));
    });
  }).listen(0, '127.0.0.1');
}

if (!isMainThread) {
  setInterval(function pulse() {}, 50);
  parentPort.on('message', (n) => parentPort.postMessage(square(n)));
} else if (cluster.isWorker) {
  serve();
} else {
  require('./driver.cjs')({ fork: async () => (await once(cluster.fork(), 'listening'))[0].port });
}
