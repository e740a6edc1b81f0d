// fastify.cjs NODE_MODULES. A server whose hooks wait, for the job in a header. It has also loaded ws.

const { createRequire } = require('node:module');
const { join } = require('node:path');
const process = require('node:process');
const { setTimeout: sleep } = require('node:timers/promises');
const { work } = require('./spell.cjs');

const load = createRequire(join(process.argv[2], 'any.js'));
load('ws');
const app = load('fastify')();
app.addHook('onRequest', () => sleep(10));
app.addHook('preHandler', () => sleep(10));
app.get('/exit', (_, reply) => void reply.raw.end(() => process.exit()));
app.get('/later', async (request) => {
  work(Number(request.headers.job));
  await sleep(10);
  work(Number(request.headers.job));
  return 'ok';
});
app.listen({ port: 0, host: '127.0.0.1' }).then(() => console.log('ready', app.server.address().port));
