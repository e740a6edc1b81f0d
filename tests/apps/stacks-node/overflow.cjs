// Serves one request to itself. Then it overflows its stack while making promises, and timers.

const http = require('node:http');
const process = require('node:process');

const withPromises = () => Promise.resolve() && 1 + withPromises();
const withTimers = () => clearTimeout(setTimeout(() => {})) ?? 1 + withTimers();

const server = http.createServer((_, response) => response.end()).listen(0, '127.0.0.1', async () => {
  await fetch(`http://127.0.0.1:${server.address().port}`);
  for (const descend of [withPromises, withTimers]) {
    try {
      descend();
    } catch (error) {
      console.log('caught', error.name);
    }
  }
  process.exit();
});
