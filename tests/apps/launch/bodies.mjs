// bodies.mjs ORIGIN. Reads a slow reply in each way, and prints what it got.

import process from 'node:process';

const ways = {
  text: (reply) => reply.text(),
  json: (reply) => reply.json().catch((error) => error.name),
  async loop(reply) {
    let length = 0;
    for await (const chunk of reply.body) length += chunk.length;
    return length;
  },
  async reader(reply) {
    const reader = reply.body.getReader();
    while (!(await reader.read()).done);
    return reply.bodyUsed;
  },
  pipe: (reply) => reply.body.pipeTo(new WritableStream()),
  through: (reply) => new Response(reply.body.pipeThrough(new TransformStream())).text(),
  broken: (reply) => reply.text().catch(() => 'failed'),
  unread(reply) {
    for (const until = Date.now() + 600; Date.now() < until;);
    return reply.bodyUsed;
  },
};
for (const [name, read] of Object.entries(ways)) {
  const reply = await fetch(`${process.argv[2]}/${name}`);
  console.log(name, await read(reply), reply.headers.get('x-marks'), Reflect.ownKeys(reply).length);
}
process.exit();
