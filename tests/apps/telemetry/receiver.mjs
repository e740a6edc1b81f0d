// Prints what it is sent, as a line of JSON. It is a collector that wants a client's certificate,
// and a proxy that answers for whatever it is asked to reach.
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';

const [key, cert] = ['key', 'cert'].map((name) => readFileSync(`${process.argv[2]}/${name}.pem`));
let hasStalled = false;

async function receive(request, response) {
  const body = Buffer.concat(await request.toArray());
  const { url, headers, socket } = request;
  const client = socket.getPeerCertificate?.().subject?.CN;
  console.log('heard', JSON.stringify({ url, headers, client, tunnel: socket.tunnel, first: body[0] }));
  if (url.startsWith('/stall') && !hasStalled) hasStalled = true;
  else response.end();
}

const plain = http.createServer(receive).on('connect', (request, socket) => {
  socket.write('HTTP/1.1 200 OK\r\n\r\n');
  plain.emit('connection', Object.assign(socket, { tunnel: request.url }));
});
const secure = https.createServer({ key, cert, ca: cert, requestCert: true }, receive);
plain.listen(0, '127.0.0.1', () => {
  secure.listen(0, '127.0.0.1', () => console.log('ready', plain.address().port, secure.address().port));
});
