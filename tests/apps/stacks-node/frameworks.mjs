// frameworks.mjs NODE_MODULES express|fastify|nest. Serves /later, for the job in a header. Each step
// of a request comes after a wait of the framework's, and one after a permit that requests share.

import { createRequire } from 'node:module';
import { join } from 'node:path';
import process from 'node:process';
import { setTimeout as sleep } from 'node:timers/promises';
import { work } from './spell.cjs';

const load = createRequire(join(process.argv[2], 'any.js'));
const works = (request) => work(Number(request.headers.job));
const fail = () => JSON.parse('{');
const exit = (response) => void response.end(() => process.exit());

/** Lets two through at a time. The next goes on where the one before lets go. */
const waiting = [];
let free = 2;
function acquire(goOn) {
  if (free-- > 0) goOn();
  else waiting.push(goOn);
}
function release() {
  free++;
  waiting.shift()?.();
}

const frameworks = {
  express() {
    const app = load('express')();
    app.get('/exit', (_, response) => exit(response));
    app.use('/users', load('express').Router().get('/:name', fail));
    app.use((request, _, next) => {
      works(request);
      setTimeout(next, 5);
    });
    app.use((_, __, next) => acquire(next));
    app.use((request, _, next) => {
      works(request);
      setImmediate(() => {
        release();
        next();
      });
    });
    app.get('/later', (request, _, next) => {
      works(request);
      sleep(5, new Error('late')).then(next);
    });
    // eslint-disable-next-line no-unused-vars -- Express tells an error's handler by its length.
    app.use((error, request, response, next) => response.send(works(request) ?? error.message));
    return new Promise((resolve) => {
      const server = app.listen(0, '127.0.0.1', 1000, () => resolve(server));
    });
  },
  async fastify() {
    const app = load('fastify')();
    app.get('/exit', (_, reply) => exit(reply.raw));
    app.get('/users/:name', fail);
    app.addHook('onRequest', () => sleep(5));
    app.addHook('preValidation', (_, __, done) => acquire(done));
    app.addHook('preHandler', async (request) => {
      works(request);
      await sleep(0);
      release();
    });
    app.addHook('onSend', async (request) => works(request));
    app.get('/later', async (request) => {
      works(request);
      await sleep(5);
      works(request);
      return 'ok';
    });
    await app.listen({ port: 0, host: '127.0.0.1' });
    return app.server;
  },
  async nest() {
    load('reflect-metadata');
    const { Controller, Get, Module, Query, Req, Res } = load('@nestjs/common');
    // All the requests that come within a while go on together.
    let gate;
    const together = () => (gate ??= sleep(20).then(() => !(gate = undefined)));
    class Shop {
      later(request) {
        works(request);
        throw new Error('late');
      }

      'users/:name'() {
        fail();
      }

      exit(response) {
        exit(response);
      }
    }
    const routes = { later: [Req(), Query({ transform: together })], exit: [Res()], 'users/:name': [] };
    for (const [name, parameters] of Object.entries(routes)) {
      parameters.forEach((decorate, index) => decorate(Shop.prototype, name, index));
      Get(name)(Shop.prototype, name, Object.getOwnPropertyDescriptor(Shop.prototype, name));
    }
    Controller()(Shop);
    class Main {}
    Module({ controllers: [Shop] })(Main);
    const app = await load('@nestjs/core').NestFactory.create(Main, { logger: false });
    const requestOf = (context) => context.switchToHttp().getRequest();
    app.useGlobalGuards({ canActivate: together }, { canActivate: (context) => !works(requestOf(context)) });
    app.useGlobalInterceptors({ intercept: (context, next) => next.handle(works(requestOf(context))) });
    app.useGlobalFilters({ catch: (error, host) => host.switchToHttp().getResponse().send(works(requestOf(host)) ?? error.message) });
    return app.listen(0, '127.0.0.1');
  },
};

console.log('ready', (await frameworks[process.argv[3]]()).address().port);
