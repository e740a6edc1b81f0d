// Prints what a program can see of its own text, stack and surroundings.

import { execFileSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { fail } from './double.mjs';

const frames = (error, count) => error.stack.split('\n').slice(1, 1 + count).join('\n');
class Shape { get area() { return 1; } static async *each(all) { for await (const one of all) yield one; } }
function shadowed() { function inner() { return 1; } var copy = eval('inner'); return copy ?? inner; }
const curried = (a) => (b) => async () => a / await b;
const choose = (isOdd) => { return isOdd ? () => new Error('odd') : null; };

for (const it of [Shape, shadowed, shadowed(), curried, curried(1), fail, Function('a', 'return a // b'), Function.prototype.toString]) console.log(`${it}`);
try { fail('now'); } catch (error) { console.log(frames(error, 4)); }
console.log(frames(choose(true)(), 2));
await (function chained() { return Promise.resolve().then(() => console.log(frames(new Error('later'), 2))); })();
Error.prepareStackTrace = (_, sites) => sites.slice(0, 3).map((site) => [site.getFunctionName(), site.getLineNumber(), site.getColumnNumber()]).join(' ');
try { fail('by sites'); } catch (error) { console.log(error.stack); }

const surroundings = 'console.log(Object.keys(process.env).filter((name) => /OPTIONS|AJAXTRACE_LEASE/.test(name)), process.env.NODE_OPTIONS, process.execArgv.length)';
eval(surroundings);
console.log(`${execFileSync(process.execPath, ['-e', surroundings])}`, `${execFileSync('/usr/bin/env', { env: { ONLY: 'this' } })}`);
console.log(Object.keys(createRequire(import.meta.url).cache));
