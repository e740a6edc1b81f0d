'use strict';
// Serves the build in this folder, as `next start` would.

const app = require('next')({ dir: __dirname });

app.prepare().then(() => {
  const server = require('node:http').createServer(app.getRequestHandler());
  server.listen(0, '127.0.0.1', () => console.log('ready', server.address().port));
});
