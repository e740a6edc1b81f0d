'use strict';
// Runs test262's `test/language`, and writes the names of the tests that pass. Under ajaxtrace it
// runs them rewritten. Scripts get a realm each, and tests that import get a process each.
//
//     run.js TEST262 RESULTS [FILTER]

const { execFile } = require('node:child_process');
const fs = require('node:fs');
const { join, relative } = require('node:path');
const { pathToFileURL } = require('node:url');
const vm = require('node:vm');

const [root, results, filter = ''] = process.argv.slice(2);
const probes = globalThis.__ajaxtrace;
const ALONE = '--alone';

function read(path) {
  const source = fs.readFileSync(path, 'utf8');
  const about = source.match(/\/\*---([^]*?)---\*\//)?.[1] ?? '';
  const list = (name) => about.match(new RegExp(`${name}:\\s*\\[(.*?)\\]`))?.[1].split(/,\s*/) ?? [];
  const flags = list('flags');
  const includes = flags.includes('raw') ? [] : ['assert.js', 'sta.js', 'doneprintHandle.js', ...list('includes')];
  return { path, source, flags, includes, error: about.match(/negative:[^]*?type:\s*(\w+)/)?.[1] };
}

const harness = new Map();
function included(name) {
  if (!harness.has(name)) harness.set(name, new vm.Script(fs.readFileSync(join(root, 'harness', name), 'utf8')));
  return harness.get(name);
}

function createRealm(print) {
  const context = vm.createContext({});
  const global = vm.runInContext('this', context);
  const ours = new Map([[global.eval, eval], [global.Function, Function]]);
  if (probes) Object.defineProperty(global, '__ajaxtrace', { value: { ...probes, v: (it) => probes.v(ours.get(it)) } });
  const evalScript = (source) => vm.runInContext(probes ? probes.v(eval)(source) : source, context, { timeout: 300_000 });
  global.print = print;
  global.$262 = { global, evalScript, createRealm: () => createRealm(print).$262 };
  return { context, $262: global.$262 };
}

async function passes(test, run) {
  let printed = '';
  try {
    await run((text) => (printed += text));
  } catch (error) {
    return test.error !== undefined && error?.constructor?.name === test.error;
  }
  for (let turn = 0; test.flags.includes('async') && !printed && turn < 20; turn++) await new Promise(setImmediate);
  return !test.error && (!test.flags.includes('async') || printed === 'Test262:AsyncTestComplete');
}

const inRealm = (test, prefix) => passes(test, (print) => {
  const { context, $262 } = createRealm(print);
  test.includes.forEach((name) => included(name).runInContext(context));
  $262.evalScript(prefix + test.source);
});

const inThisProcess = (test) => passes(test, async (print) => {
  globalThis.print = print;
  test.includes.forEach((name) => included(name).runInThisContext());
  await import(pathToFileURL(test.path));
  if (test.flags.includes('async')) await new Promise((resolve) => setTimeout(resolve, 30));
});

const inOwnProcess = ({ path }) => new Promise((resolve) => {
  execFile(process.execPath, [__filename, root, ALONE, path], { timeout: 20_000 }, (error) => resolve(!error));
});

async function main() {
  const files = fs.readdirSync(join(root, 'test/language'), { recursive: true }).sort();
  const paths = files.filter((name) => /(?<!_FIXTURE)\.js$/.test(name) && name.includes(filter));
  const passed = [];
  async function work() {
    for (let name; (name = paths.pop()); ) {
      const test = read(join(root, 'test/language', name));
      const has = (flag) => test.flags.includes(flag);
      // One of the last kind crashes V8 even as it is.
      const imports = has('module') || /dynamic-import|import-defer|await-using\/syntax/.test(name);
      const shown = relative(root, test.path);
      if (imports ? await inOwnProcess(test) : !has('onlyStrict') && await inRealm(test, '')) passed.push(shown);
      if (!imports && !has('noStrict') && !has('raw') && await inRealm(test, '"use strict";')) passed.push(`${shown} (strict)`);
    }
  }
  await Promise.all([work(), work(), work()]);
  fs.writeFileSync(results, passed.join('\n'));
}

process.on('unhandledRejection', () => {});
if (results === ALONE) inThisProcess(read(filter)).then((hasPassed) => process.exit(hasPassed ? 0 : 1));
else main().then(() => process.exit(), (error) => { console.error(error); process.exit(1); });
