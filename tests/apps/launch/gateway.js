'use strict';
// An Express server between a page and the servlet: gateway.js SERVLET_ORIGIN PORT

const { readFileSync } = require('node:fs');
const { join } = require('node:path');
const express = require(join(process.env.PACKAGES, 'express'));

async function relay(request, response) {
  await null;
  const reply = await fetch(`${process.argv[2]}/jitter`, { headers: { 'x-job': request.get('x-job') } });
  response.send(await reply.text());
}

const page = (request, response) => response.type(request.path.split('.').pop()).send(readFileSync(join(__dirname, '../pages', request.params.name)));
express()
  .get('/jitter', relay)
  .get('/pages/jquery.min.js', (request, response) => response.type('js').send(''))
  .get('/pages/:name', (request, response) => page(request, response.set('Cache-Control', 'no-store')))
  .listen(process.argv[3], '127.0.0.1');
