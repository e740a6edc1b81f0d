import process from 'node:process';
import { double } from './double.mjs';
import { add, hasWholeRequire } from './index.cjs';

const { triple } = await import('./triple.mjs');
console.log(add(double(10), triple(double(3))), hasWholeRequire);
process.exitCode = 3;
