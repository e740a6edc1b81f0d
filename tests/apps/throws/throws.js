'use strict';
// Throws in several ways, in any runtime. What it returns tells whether any of its code was run for us.

let reads = 0;
const nosy = { get id() { return ++reads; }, toString: () => `${++reads}` };
class Refusal extends Error {
  get name() { return `${++reads}`; }
}

function refuse() {
  throw new Refusal('secret 1'); // refuse
}

function passOn() {
  try {
    refuse();
  } catch (error) {
    reads += 0;
    throw error;
  }
}

function tidy() {}

function cleanUp() {
  try {
    throw new RangeError('secret 2'); // cleanUp
  } finally {
    tidy();
  }
}

async function later() {
  await null;
  throw new SyntaxError('secret 3'); // later
}

async function stumble(nothing) {
  try {
    refuse();
  } catch {
    await null;
  }
  return nothing.there; // stumble
}

function deny() {
  throw new URIError('no such order'); // deny
}

function order(id, name, isUrgent, customer, letter) {
  return deny(id, name, isUrgent, customer, letter);
}

function mislead(nothing) {
  new Promise(refuse).catch(tidy);
  return nothing.there;
}

function mystify() {
  const proxy = new Proxy({}, { getPrototypeOf: () => (reads++, Object.prototype) });
  throw proxy;
}

async function run() {
  const caught = [];
  for (const step of [passOn, cleanUp, later, stumble, () => order(7.5, `the order number ${caught.length}, é`, true, nosy, 'x'.repeat(65)), mystify, mislead]) {
    try {
      await step();
    } catch (error) {
      caught.push(error.constructor.name);
    }
  }
  return `${caught} ${reads}`;
}

/** Throws while the heap is collected again and again. */
function storm() {
  let sum = 0;
  for (let round = 0; round < 20_000; round++) {
    const kept = { round, text: `round ${round}` };
    try {
      order(round, kept.text + kept.text);
    } catch (error) {
      sum += kept.round + error.message.length;
    }
  }
  return sum;
}

globalThis.run = run;
if (!globalThis.document) {
  const answer = async (line) => console.log('done', line === 'storm' ? storm() : await run());
  require('node:readline').createInterface({ input: process.stdin }).on('line', answer);
  console.log('ready');
}
