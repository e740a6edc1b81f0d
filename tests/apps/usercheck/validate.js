'use strict';
// Asks the servlet whether a user name is taken, as a sign-up form would.

const http = require('node:http');

const origin = process.argv[2];
const names = ['duke', 'tux', 'ferris'];
let asked = 0;

function validateUserId() {
  const name = names[asked++ % names.length];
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
  setInterval(validateUserId, 700);
  console.log('ready');
}

main();
