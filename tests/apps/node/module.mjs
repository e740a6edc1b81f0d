// An ES module that is suspended in a top-level loop of requests when the tracer comes.

import { setTimeout as sleep } from 'node:timers/promises';

async function check(url) {
  return (await fetch(url)).text();
}

function show(text) {
  return text.length;
}

console.log('ready');
for (;;) {
  show(await check(process.argv[2]));
  await sleep(20);
}
