// One program for every runtime. It runs long enough to pass through every tier of a JIT compiler.

function add(a, b) { return a + b; }
const double = (x) => x * 2;
function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
function fail() { throw new Error('expected'); }
function guard() { try { fail(); } catch { return 1; } }
function* pair() { yield 1; yield 2; }
async function* ticks() { yield await settle(1); yield 2; }
async function settle(x) { await null; return x; }

class Point {
  constructor(x) { this.x = x; }
  get size() { return this.x; }
  static of(x) { return new Point(x); }
}

function round(index) {
  let sum = 0;
  for (let i = 0; i < 1000; i++) sum = add(sum, double(i));
  for (const x of pair()) sum += Point.of(x).size;
  return sum + fib(10) + (index % 10 === 0 ? guard() : 0);
}

async function finish(sum) {
  for await (const tick of ticks()) sum += tick;
  console.log('sum', sum);
}

let total = 0;
for (let index = 0; index < 2000; index++) total += round(index);
await finish(total);
