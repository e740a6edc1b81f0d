// With no argument a server, by streams and by requests. With its port a client that, for each line of
// input, sends 200 requests that differ only in their bodies, on one connection.

const { once } = require('node:events');
const http2 = require('node:http2');
const process = require('node:process');
const { createInterface } = require('node:readline');
const { text } = require('node:stream/consumers');
const { work } = require('./spell.cjs');

function serve(request, response) {
  request.on('data', (job) => work(Number(job)));
  request.on('end', () => response.writeHead(201).end('ok'));
}

function serveStream(stream) {
  stream.on('data', (job) => work(Number(job)));
  stream.on('end', () => {
    stream.respond({ ':status': 201 });
    stream.end('ok');
  });
}

async function send(session, job) {
  work(job);
  const reply = await text(session.request({ ':method': 'POST', ':path': '/same' }).end(String(job)));
  if (reply !== 'ok') throw new Error(reply);
}

async function main(way, port) {
  if (!port) {
    const server = way === 'streams' ? http2.createServer().on('stream', serveStream) : http2.createServer(serve);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return console.log('ready', server.address().port);
  }
  const session = http2.connect(`http://127.0.0.1:${port}`);
  await once(session, 'connect');
  console.log('ready');
  createInterface(process.stdin).on('line', async () => {
    await Promise.all(Array.from({ length: 200 }, (_, at) => send(session, at + 1)));
    console.log('done');
  });
}

main(...process.argv.slice(2));
