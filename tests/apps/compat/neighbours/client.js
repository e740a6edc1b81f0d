const http = require('node:http');
const { text } = require('node:stream/consumers');
const { setTimeout: sleep } = require('node:timers/promises');

/** Makes requests for some seconds, so that an attach meets them, and tallies the replies. */
exports.visit = async function visit(port, tally) {
  for (let count = 0; count < 100; count++) {
    const url = `http://127.0.0.1:${port}/total?count=${count}`;
    const fetched = await fetch(url, { headers: { connection: 'close' } });
    const got = await new Promise((resolve) => http.get(url, { agent: false }, resolve));
    for (const reply of [`${fetched.status} ${await fetched.text()}`, `${got.statusCode} ${await text(got)}`]) {
      tally[reply] = (tally[reply] ?? 0) + 1;
    }
    await sleep(15);
  }
};
