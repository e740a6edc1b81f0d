// Each line of stdin is "ROUNDS URL…". The URLs of a round are sent 15 ms apart, or with a first word "together" at once.

import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

async function get(url, after) {
  await sleep(after);
  const reply = await fetch(url);
  await reply.text();
  return reply.status;
}

console.log('ready');
for await (const line of createInterface(process.stdin)) {
  const gap = line.startsWith('together') ? 0 : 15;
  const [rounds, ...urls] = line.replace('together ', '').split(' ');
  const statuses = new Set();
  for (let round = 0; round < rounds; round++) {
    (await Promise.all(urls.map((url, at) => get(url, at * gap)))).forEach((it) => statuses.add(it));
  }
  console.log('done', ...statuses);
}
