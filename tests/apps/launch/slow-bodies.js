// Sends each reply's headers at once and its end 200 ms later. `x-marks` names the tracers' headers that came.

const server = require('node:http').createServer((request, response) => {
  const marks = ['traceparent', 'ajaxtrace-id'].filter((name) => name in request.headers);
  response.writeHead(200, { 'x-marks': `[${marks}]` }).write('first ');
  setTimeout(() => (request.url === '/broken' ? response.destroy() : response.end('last')), 200);
});
server.listen(0, '127.0.0.1', () => console.log('ready'));
process.stdin.on('data', () => console.log(`done http://127.0.0.1:${server.address().port}`));
