import { Worker, isMainThread, parentPort } from 'node:worker_threads';
import { triple } from './triple.mjs';

if (isMainThread) new Worker(new URL(import.meta.url)).on('message', (number) => console.log(triple(number)));
else parentPort.postMessage(triple(1));
