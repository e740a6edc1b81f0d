'use strict';
// An HTTP client that makes five calls a request, with 16 in flight.

const http = require('node:http');

const agent = new http.Agent({ keepAlive: true });

function pathFor(number) { return `/item?id=${number}`; }
function check(reply) { if (reply.statusCode !== 200) throw new Error('refused'); }

require('./driver.cjs')({
  run: (port, total) => new Promise((resolve) => {
    let [sent, ended] = [0, 0];
    function send(number) {
      http.get({ host: '127.0.0.1', port, path: pathFor(number), agent }, onReply);
    }
    function onReply(reply) {
      check(reply);
      reply.on('end', onEnd).resume();
    }
    function onEnd() {
      if (++ended === total) resolve();
      else if (sent < total) setImmediate(send, sent++);
    }
    while (sent < 16) setImmediate(send, sent++);
  }),
});
