'use strict';
// service.cjs DATABASE_PORT PAGE [cured]. Each route has one problem, unless it is cured.

const express = require('express');
const { Pool } = require('pg');

const [port, page, isCured] = process.argv.slice(2);
const pool = new Pool({ host: '127.0.0.1', port, user: 'test', database: 'postgres' });
const ids = Array.from({ length: 20 }, (_, id) => id);
const origin = () => `http://127.0.0.1:${server.address().port}`;

async function listOrders(request, response) {
  if (isCured) await pool.query('select unnest($1::int[])', [ids]);
  else for (const id of ids) await pool.query('select $1::int as total', [id]);
  response.json([]);
}

function render() {
  const cell = new Int32Array(new SharedArrayBuffer(4));
  return Atomics.wait(cell, 0, 0, isCured ? 0 : 150);
}

async function dashboard(request, response) {
  const urls = ['stock', 'prices', 'reviews'].map((name) => `${origin()}/api/${name}`);
  if (isCured) await Promise.all(urls.map((url) => fetch(url)));
  else for (const url of urls) await fetch(url);
  response.json({});
}

function redeem(code) {
  if (!isCured) throw new RangeError(`no coupon ${code}`);
}

const api = express.Router()
  .get(['/stock', '/prices', '/reviews'], (request, response) => setTimeout(() => response.json([]), 40))
  .get('/items/:name', (request, response) => response.json({}))
  .get('/items', (request, response) => response.json([]));

const server = express()
  .set('env', 'test')
  .use('/api', api)
  .get('/orders', listOrders)
  .get('/report', (request, response) => response.json(render()))
  .get('/health', (request, response) => response.json(true))
  .get('/dashboard', dashboard)
  .get('/coupons/:code', (request, response) => response.json(redeem(request.params.code)))
  .use(express.static(page))
  .listen(0, '127.0.0.1', () => console.log('ready', server.address().port));
