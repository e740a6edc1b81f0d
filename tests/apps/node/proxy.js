'use strict';
// A reverse proxy with connections of its own, so that no socket reaches from client to server.

const http = require('node:http');

const agent = new http.Agent({ keepAlive: true });
const server = http.createServer((request, response) => {
  const { method, headers, url } = request;
  request.pipe(http.request(process.argv[2] + url, { agent, method, headers }, (reply) => {
    reply.pipe(response.writeHead(reply.statusCode, reply.headers));
  }));
});
// Or a slow test could find a kept connection closing.
server.keepAliveTimeout = 600_000;
server.listen(0, '127.0.0.1', () => console.log('ready', server.address().port));
