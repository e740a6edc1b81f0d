import { Worker, isMainThread, parentPort } from 'node:worker_threads';
import { triple } from './triple.mjs';

// The worker stays until the exit, since conda-forge's Bun 1.3 crashes by itself when one ends.
if (isMainThread) {
  new Worker(new URL(import.meta.url)).on('message', (number) => {
    console.log(triple(number));
    process.exit();
  });
} else {
  parentPort.on('message', () => {});
  // From a later task, as the exit may come at once, and a task's calls are sent when it ends.
  setTimeout(parentPort.postMessage.bind(parentPort), 0, triple(1));
}
