'use strict';
// Asks the servlet whether each user name on stdin is taken.

const http = require('node:http');
const readline = require('node:readline');

const origin = process.argv[2];

function validateUserId(name) {
  http.get(urlFor(name), function showResult(reply) {
    process.exitCode = reply.statusCode === 200 ? 0 : 1;
    reply.resume();
  });
}

function urlFor(name) {
  return `${origin}/validate?id=${encodeURIComponent(name)}`;
}

// Warms both programs up first, as if they had been running for a while.
async function main() {
  for (let i = 0; i < 2000; i++) {
    await new Promise((resolve) => http.get(urlFor('duke'), (reply) => reply.on('end', resolve).resume()));
  }
  readline.createInterface(process.stdin).on('line', validateUserId);
  console.log('ready');
}

main();
