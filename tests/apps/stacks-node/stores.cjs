// stores.cjs NODE_MODULES POSTGRESQL MARIADB REDIS, the last three being ports. Serves /WAY, for the
// job in a header. All requests share two connections to each database. A reply is the result or the error.

const http = require('node:http');
const { createRequire } = require('node:module');
const { join } = require('node:path');
const process = require('node:process');
const { work } = require('./spell.cjs');

const [modules, ...ports] = process.argv.slice(2);
const [pgPort, mysqlPort, redisPort] = ports.map(Number);
const load = createRequire(join(modules, 'any.js'));
const host = '127.0.0.1';
const made = {};

// Each is loaded at its first use.
const pg = (port = pgPort) => (made[port] ??= new (load('pg').Pool)({ host, port, user: 'test', database: 'postgres', max: 2 })
  .on('connect', (client) => client.query('select 1 as opened')));
const mysql = (port = mysqlPort) => (made[-port] ??= load('mysql2').createPool({ host, port, user: 'test', connectionLimit: 2 }));
const ioredis = () => (made.ioredis ??= new (load('ioredis'))(redisPort, host));
async function connectRedis() {
  const client = load('redis').createClient({ socket: { host, port: redisPort } });
  await client.connect();
  return client;
}

const select = (job, quote, more = '') => `select 'secret' as ${quote}job_${job}${quote}${more}`;
const ways = {
  async pg(job) {
    return (await pg().query(select(job, '"', ', $1::text'), ['secret'])).rows;
  },
  pgCallback: (job) => new Promise((resolve) => {
    pg().query(select(job, '"'), (error, result) => resolve(error ?? result.rows, work(job)));
  }),
  async pgClient(job) {
    const client = await pg().connect();
    await client.query('BEGIN');
    const { rows } = await client.query({ text: select(job, '"') });
    await client.query('COMMIT');
    client.release();
    return rows;
  },
  pgConnect: (job) => new Promise((resolve) => {
    pg().connect((_, client, release) => {
      work(job);
      client.query(select(job, '"'), (error, result) => resolve(error ?? result.rows, release()));
    });
  }),
  async pgFails(job) {
    const client = await pg().connect();
    return client.query(select(job, '"', ' from nothing')).finally(() => client.release());
  },
  pgRefused: (job) => pg(1).query(select(job, '"')),
  async mysql(job) {
    return (await mysql().promise().query(select(job, '`', ', ?'), ['secret']))[0];
  },
  async mysqlExecute(job) {
    return (await mysql().promise().execute(select(job, '`', ', ?'), ['secret']))[0];
  },
  mysqlCallback: (job) => new Promise((resolve) => {
    mysql().query(select(job, '`'), (error, rows) => resolve(error ?? rows, work(job)));
  }),
  async mysqlStream(job) {
    return mysql().query(select(job, '`')).stream().toArray();
  },
  async mysqlConnection(job) {
    const connection = await mysql().promise().getConnection();
    await connection.beginTransaction();
    const [rows] = await connection.query(select(job, '`'));
    await connection.commit();
    connection.release();
    return rows;
  },
  mysqlFails: (job) => mysql().promise().execute(select(job, '`', ' from nothing')),
  mysqlRefused: (job) => mysql(1).promise().query(select(job, '`')),
  ioredis: (job) => ioredis().set(`secret ${job}`, 'secret'),
  ioredisPipeline: (job) => ioredis().pipeline().set(`secret ${job}`, job).get(`secret ${job}`).exec(),
  ioredisFails: () => ioredis().call('incr'),
  async redis(job) {
    return (await (made.redis ??= connectRedis())).set(`secret ${job}`, 'secret');
  },
  async redisMulti(job) {
    return (await (made.redis ??= connectRedis())).multi().set(`secret ${job}`, 'secret').exec();
  },
  async redisFails() {
    return (await (made.redis ??= connectRedis())).sendCommand(['INCR']);
  },
};

const server = http.createServer(async (request, response) => {
  if (request.url === '/exit') return response.end(() => process.exit());
  const job = Number(request.headers.job);
  work(job);
  try {
    response.end(JSON.stringify(await ways[request.url.slice(1)](job)));
  } catch (error) {
    response.end(error.message);
  }
});
server.listen({ port: 0, host, backlog: 1000 }, () => console.log('ready', server.address().port));
