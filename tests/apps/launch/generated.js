'use strict';
// Writes seeded programs into a folder, runs them, and prints all that each of them did, in order.

const { writeFileSync } = require('node:fs');
const { join } = require('node:path');

const [folder, count] = process.argv.slice(2);
let seed = 1;
const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
const pick = (...choices) => choices[below(choices.length)]();
const name = () => 'abc'[below(3)];
// Without semicolons, a line that came to start with a bracket would continue the one before.
const end = () => (below(2) ? ';' : '\n');

function aFunction(depth, own = '') {
  const kind = { isAsync: below(2) === 0, isGenerator: below(3) === 0 };
  const head = kind.isAsync ? 'async ' : '';
  const body = (kind) => `{${below(5) ? '' : '"use strict";'}${statements(depth - 1, kind)}}`;
  const plain = () => `${head}function${kind.isGenerator ? '*' : ''} ${own}(${name()}) ${body(kind)}`;
  const arrow = { isAsync: kind.isAsync };
  return own ? plain() : pick(plain, () => `${head}() => ${body(arrow)}`, () => `${head}${name()} => log(${value(depth - 1, arrow)})`);
}

function value(depth, kind) {
  const inner = () => value(depth - 1, kind);
  if (depth <= 0) return pick(() => String(below(100)), name, () => 'this', () => 'arguments[0]', () => 'line()');
  return pick(
    () => `log(${inner()})`,
    () => `drive(${aFunction(depth)}, ${inner()})`,
    () => `drive(${name()}, ${inner()})`,
    () => `(${name()} = ${inner()})`,
    () => `(${inner()}, ${inner()})`,
    () => `new Box(${inner()})`,
    () => `eval(${JSON.stringify(pick(() => `var ${name()} = 7`, () => `${name()}; 8`, () => '(() => 9)()'))})`,
    () => (kind.isAsync ? `(await ${pick(inner, () => 'Promise.reject(5)')})` : inner()),
    () => (kind.isGenerator ? `(yield ${pick(inner, () => '', () => '* [1, 2]', () => 'class {}')})` : inner()),
  );
}

function statement(depth, kind) {
  const block = () => `{${statements(depth - 1, kind)}}`;
  const any = () => value(depth, kind);
  if (depth <= 0) return `log(${any()})${end()}`;
  return pick(
    () => `log(${any()})${end()}`,
    () => `var ${name()} = ${any()}${end()}`,
    () => aFunction(depth, name()),
    () => `if (${any()}) return ${pick(any, () => '', () => aFunction(depth))};`,
    () => `if (log(${below(4)}) === 0) throw ${any()}${end()}`,
    () => `try ${block()} catch (e) { log(e) } finally ${block()}`,
    () => (kind.isAsync ? `await ${any()}${end()}` : block()),
    () => `x${depth}: for ${kind.isAsync ? 'await' : ''} (const i of [1, 2]) { if (i === ${below(3)}) continue x${depth}; ${block()} }`,
  );
}

function statements(depth, kind) {
  return Array.from({ length: 1 + below(4) }, () => statement(depth, kind)).join('');
}

const events = [];
let budget;
const shown = (it) => (typeof it === 'function' ? `${it.name}/${it.length}` : it instanceof Error ? it.name : Object(it) === it ? 'object' : String(it));
globalThis.log = (it) => (events.push(shown(it)), it);
globalThis.line = () => new Error().stack.match(/program-\d+\.js:(\d+)/)?.[1];
globalThis.Box = class {};
globalThis.drive = (callee, argument) => {
  if (typeof callee !== 'function' || budget-- <= 0) return 0;
  const result = callee(argument);
  const steps = result?.next ? [() => result.next(), () => result.next(3), () => result[budget % 2 ? 'return' : 'throw'](4), () => result.return(), () => result.return()] : [() => result];
  for (const step of steps) {
    try {
      Promise.resolve(step()).then((it) => globalThis.log(it?.value ?? it), globalThis.log);
    } catch (error) {
      globalThis.log(error);
    }
  }
  return result;
};

async function main() {
  for (let index = 0; index < count; index++) {
    const path = join(folder, `program-${index}.js`);
    writeFileSync(path, `var a, b, c; module.exports = function () {${statements(4, {})}}`);
    budget = 200;
    try {
      globalThis.drive(require(path));
    } catch (error) {
      globalThis.log(error);
    }
    await new Promise(setImmediate);
    console.log(index, events.splice(0).join());
  }
}

process.on('unhandledRejection', () => {});
main();
