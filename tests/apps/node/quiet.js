'use strict';
// Loads nothing until it is asked to, and says what has been loaded.

const { once } = require('node:events');

async function withServer(kind, use) {
  const server = require(kind).createServer((request, response) => response.writeHead(203).end('hello'));
  server.on('upgrade', (request, socket) => socket.end('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: test\r\n\r\n'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return use(`http://127.0.0.1:${server.address().port}`);
}

require('./driver.cjs')({
  loaded() {
    const heavy = process.moduleLoadList.filter((name) => /undici|http2|webstreams|NativeModule (crypto|tls|zlib)$/.test(name));
    return [...heavy, ...Reflect.ownKeys(globalThis).map(String)].join();
  },
  fetches: (path) => withServer('node:http', async function fetching(origin) {
    return (await fetch(origin + path)).text();
  }),
  multiplexes: (path) => withServer('node:http2', async function multiplexing(origin) {
    return (await require('node:http2').connect(origin).request({ ':path': path }).toArray()).join('');
  }),
  upgrades: (path) => withServer('node:http', (origin) => new Promise(function upgrading(resolve) {
    const socket = new WebSocket(origin.replace('http', 'ws') + path);
    socket.onerror = socket.onclose = () => resolve('closed');
  })),
  /** npm's undici works only with a dispatcher of its own. */
  retries: (modules, path) => withServer('node:http', async function retrying(origin) {
    const { getGlobalDispatcher, interceptors, request } = require(`${modules}/undici`);
    const dispatcher = getGlobalDispatcher().compose(interceptors.retry());
    return (await request(origin + path, { dispatcher })).body.text();
  }),
  harden: () => void Object.preventExtensions(require('node:http').ServerResponse.prototype),
  async inline() {
    (await import('data:text/javascript,export function inModule() { return "SECRET1"; }')).inModule();
    eval('(function named() {})\n//# sourceURL=https://bob:SECRET2@example.test/named.js?key=SECRET3#SECRET4')();
    eval('(function relative() {})\n//# sourceURL=relative.js?key=SECRET5')();
    eval('(function unnamed() { return "SECRET6"; })')();
  },
});
