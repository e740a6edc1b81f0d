// server.js SPELL. Runs `next start`. The bundles get `work` from outside, where it keeps its name.

const process = require('node:process');

process.env.NODE_ENV = 'production';
globalThis.work = require(process.argv[2]).work;
const { startServer } = require('next/dist/server/lib/start-server');

startServer({ dir: __dirname, isDev: false, hostname: '127.0.0.1', port: 0 }).then(() => console.log('ready', process.env.PORT));
