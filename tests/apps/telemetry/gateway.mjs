// A gateway that passes every header on, over HTTP and over TLS. Each line of stdin is a request to it.
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { createInterface } from 'node:readline';

const [port, backend, keys] = process.argv.slice(2);
const tls = { key: readFileSync(`${keys}/key.pem`), cert: readFileSync(`${keys}/cert.pem`) };

function forward(request, response) {
  http.get(backend + request.url, { headers: request.headers }, (reply) => reply.pipe(response));
}

function ask(target) {
  http.get(`http://127.0.0.1:${port}${target}`, (reply) => reply.resume().on('end', () => console.log('done')));
}

http.createServer(forward).listen(Number(port), '127.0.0.1', () => {
  const secure = https.createServer(tls, forward).listen(0, '127.0.0.1', () => console.log('ready', secure.address().port));
});
createInterface({ input: process.stdin }).on('line', ask).on('close', () => process.exit());
