// Holds a test file back in the event loop, where an attach can reach it before it is over.
import { setTimeout } from 'node:timers/promises';
import { isMainThread } from 'node:worker_threads';

if (isMainThread && process.argv[1]?.endsWith('.test.js')) await setTimeout(1500);
