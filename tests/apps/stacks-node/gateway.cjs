// gateway.cjs ORIGIN. Serves a page, whose button orders through this server from that one.

const http = require('node:http');
const process = require('node:process');

const FILES = {
  '/': '<!doctype html><link rel="icon" href="data:,"><button id="order">Order</button><script src="page.js"></script>',
  '/page.js': `function show(text) { document.title = text; }
    async function order() { show(await (await fetch('/order')).text()); }
    document.getElementById('order').addEventListener('click', order);`,
};

async function forward(response) {
  const reply = await fetch(`${process.argv[2]}/grpc`, { headers: { job: '7' } });
  response.end(await reply.text());
}

const server = http.createServer((request, response) => {
  if (request.url === '/order') return forward(response);
  return response.setHeader('content-type', request.url === '/' ? 'text/html' : 'text/javascript').end(FILES[request.url]);
});
server.listen(0, '127.0.0.1', () => console.log('ready', server.address().port));
