// sockets.cjs NODE_MODULES. A server of ws, and two clients of it: ws's and Node's own. On a line of
// stdin each sends so many jobs, which the server sends back.

const { createRequire } = require('node:module');
const { join } = require('node:path');
const process = require('node:process');
const readline = require('node:readline');
const { work } = require('./spell.cjs');

const Ws = createRequire(join(process.argv[2], 'any.js'))('ws');
const server = new Ws.Server({ port: 0, host: '127.0.0.1' });
server.on('connection', (socket) => socket.on('message', function echo(text) {
  work(parseInt(text));
  socket.send(String(text));
}));

async function talk(Client, path, count) {
  const socket = new Client(`ws://127.0.0.1:${server.address().port}${path}?token=secret`);
  await new Promise((resolve) => socket.addEventListener('open', resolve));
  for (let job = 1; job <= count; job++) socket.send(`${job} secret`);
  await new Promise((resolve) => socket.addEventListener('message', function heard({ data }) {
    work(parseInt(data));
    if (parseInt(data) === count) resolve();
  }));
  socket.close();
}

readline.createInterface({ input: process.stdin }).on('close', () => process.exit()).on('line', async (line) => {
  await Promise.all([talk(Ws, '/ws', Number(line)), talk(WebSocket, '/own', Number(line))]);
  console.log('done');
});
server.on('listening', () => console.log('ready'));
