// Answers with a price, and with how many `traceparent` headers came.
const http = require('node:http');

function price(count) {
  return 10 * count;
}

exports.server = http.createServer(function handle(request, response) {
  const count = Number(new URL(request.url, 'http://shop').searchParams.get('count'));
  const parents = request.headersDistinct.traceparent?.length ?? 0;
  response.writeHead(count % 10 ? 200 : 404).end(`${price(1)} with ${parents} parents`);
});
if (process.env.PORT) exports.server.listen(process.env.PORT, '127.0.0.1');
