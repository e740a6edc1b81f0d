'use strict';
// Two servers whose replies are not what `statusCode` says. Only the first listens for upgrades.

const { once } = require('node:events');
const http = require('node:http');

const SWITCH = 'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: test\r\n\r\n';

const routes = {
  ok: (request, response) => response.end('ok'),
  teapot: (request, response) => response.writeHead(418).end(),
  changed(request, response) {
    response.writeHead(201).write('begun');
    response.statusCode = 500;
    response.end();
  },
  never() {},
  stalled: () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30),
  unsent: (request, response) => void response.writeHead(202),
  half: (request, response) => void response.writeHead(206).write('half'),
  dropped(request, response) {
    request.socket.destroy();
    response.end('too late');
  },
  hijacked: (request) => void request.socket.write(SWITCH),
  crowded(request, response) {
    // Node warns of the eleventh, and has one itself.
    for (let i = 0; i < 9; i++) response.on('finish', () => {});
    response.end();
  },
};

let [taken, open] = [0, 0];

function handle(request, response) {
  taken++;
  routes[request.url.slice(1)](request, response);
}

function upgrade(request, socket) {
  taken++;
  socket.on('end', () => socket.end()).resume();
  if (request.url === '/switched') socket.write(Buffer.from(SWITCH));
  if (request.url === '/forbidden') socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
}

const servers = [http.createServer(handle).on('upgrade', upgrade), http.createServer(handle)];
for (const server of servers) {
  server.on('connection', (socket) => {
    open++;
    socket.on('close', () => setImmediate(() => open--)).on('error', () => {});
  });
}

require('./driver.cjs')({
  async listen(which) {
    await once(servers[which].listen(0, '127.0.0.1'), 'listening');
    return servers[which].address().port;
  },
  state: () => `${taken} taken, ${open} open`,
});
