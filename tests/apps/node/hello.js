'use strict';
// Answers every request at once. With PACKAGES set, it is an Express application.

function hello(request, response) {
  response.end('ok');
}

const { PACKAGES } = process.env;
const handler = PACKAGES ? require(`${PACKAGES}/express`)().get('/{*path}', hello) : hello;
const server = require('node:http').createServer(handler);
server.listen(0, '127.0.0.1', () => console.log('ready', server.address().port));
