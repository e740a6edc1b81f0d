'use strict';
// What is hard on the stubs, the pins and the budget.

const { createHash } = require('node:crypto');
const { Session } = require('node:inspector');
const v8 = require('node:v8');
const vm = require('node:vm');

/** A library, which is not traced and so gets compiled. */
const library = vm.runInThisContext(`({
  attempt(risky, next, depth) {
    try { risky(); } catch { /* expected */ }
    return this.descend(next, depth);
  },
  /** Goes on for a while after the catch, in which it throws again. */
  linger(risky, millis) {
    try { risky(); } catch { /* expected */ }
    for (const end = Date.now() + millis; Date.now() < end;);
    try { JSON.parse('{'); } catch { /* expected */ }
  },
  descend(next, depth) { return depth ? this.descend(next, depth - 1) + 0 : next(); },
})`, { filename: '/node_modules/library.js' });

function tiny(x) { return x + 1; }
function fail(nothing) { return nothing.field; }
function relay() { return fail(); }
function parse() { return JSON.parse('{'); }
function after() { return 1; }
function toJSON() { return 1; }
function* upTo(count) { for (let i = 0; i < count; i++) yield i; }
function request(calls) {
  let sum = 0;
  for (let i = 0; i < 10; i++) sum += crunch(calls / 10);
  return sum;
}
function crunch(calls) {
  let x = 0;
  for (let i = 0; i < calls; i++) x = tiny(x);
  return x;
}
/** Needs --allow-natives-syntax. */
const isOptimised = (f) => (new Function('f', 'return %GetOptimizationStatus(f)')(f) & 16) !== 0;
const turn = () => new Promise(setImmediate);

const kept = [];
require('./driver.cjs')({
  request,
  async serve(requests, calls) {
    let sum = 0;
    for (let i = 0; i < requests; i++, await turn()) sum += request(calls);
    return sum;
  },
  /** The event loop does not turn until it is done. */
  untilOptimised() {
    console.log('blocking');
    while (!isOptimised(crunch)) crunch(1e5);
  },
  /** A class's fields are set by a function of their own, which is no call. */
  untilFieldsAreOptimised() {
    const Fields = vm.runInThisContext('(class { isSlow = %IsBeingInterpreted(); })', { filename: '/fields.js' });
    while (new Fields().isSlow);
  },
  catches(rounds) {
    for (let i = 0; i < rounds; i++) library.attempt(relay, after, i % 8);
    JSON.stringify({ toJSON });
  },
  lingers(rounds, millis) {
    for (let i = 0; i < rounds; i++) [relay, parse].forEach((risky) => library.linger(risky, millis));
  },
  /** Is killed at once after so many calls, within this one or just after it. */
  die(calls, when) {
    crunch(calls);
    if (when === 'within') process.kill(process.pid, 'SIGKILL');
    else setImmediate(process.kill, process.pid, 'SIGKILL');
  },
  /** Needs --expose-gc. */
  generators(count) {
    let running = Array.from({ length: count }, () => upTo(3));
    for (let step = 0; step < 4; step++) {
      running.forEach((generator) => generator.next());
      if (step === 1) running = running.slice(count / 2);
      globalThis.gc(step % 2 ? undefined : { type: 'minor' });
    }
  },
  cacheTag: () => v8.cachedDataVersionTag(),
  async compile(count) {
    for (let i = 0; i < count; i++) {
      const body = Array.from({ length: 50 }, (_, at) => `function f${at}() { return '${createHash('sha512').update(`${i} ${at}`).digest('hex')}'; }`);
      vm.runInThisContext(`(function rendered() { ${body.join('\n')} return f0(); })()`, { filename: '/template.js' });
      if (i % 10 === 0) await turn();
    }
  },
  grow(millions) {
    for (let i = 0; i < millions; i++) kept.push(Array.from({ length: 1e6 }, (_, at) => ({ at })));
  },
  /** Stops at a breakpoint on `tiny`'s return, and says how often. */
  debug(calls) {
    const session = new Session();
    let [pauses, scriptId] = [0];
    session.connect();
    session.on('Debugger.paused', () => pauses++);
    session.on('Debugger.scriptParsed', ({ params }) => params.url.endsWith('demanding.js') && ({ scriptId } = params));
    session.post('Debugger.enable');
    session.post('Debugger.setBreakpointsActive', { active: true });
    session.post('Debugger.getPossibleBreakpoints', { start: { scriptId, lineNumber: 23, columnNumber: 20 }, restrictToFunction: true },
      (_, { locations }) => session.post('Debugger.setBreakpoint', { location: locations.at(-1) }));
    crunch(calls);
    session.disconnect();
    return pauses;
  },
  listen: () => new Promise((resolve) => {
    const server = require('node:http').createServer((_, response) => response.end(String(tiny(1))));
    server.listen(0, '127.0.0.1', () => resolve(server.address().port));
  }),
});
