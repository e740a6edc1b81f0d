'use strict';
// What Node and Bun are told to load first, in every process and worker of a launched command.

const { isMainThread, parentPort } = require('node:worker_threads');

// Deno reads Node's options too. And a thread with no port to its parent is one of module hooks.
if (!('Deno' in globalThis) && (isMainThread || parentPort)) require('./agent.js').start();
