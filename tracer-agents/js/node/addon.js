'use strict';
// The library in `stubs/`, which sees the calls.

const { existsSync, fstatSync, openSync, readdirSync, readlinkSync } = require('node:fs');
const { ROLE_MARKER, ROLE_SAMPLE } = require('../shared/protocol.js');
const { Mailbox } = require('./mailbox.js');

/**
 * @typedef {object} Addon
 * @property {(name: string) => number} connect
 * @property {(symbols: Float64Array, mailbox: Uint32Array, lease: string, track: number, mutes: number,
 *   hasPosition: number, usesCounter: number) => string | undefined} install
 * @property {() => void} remove
 * @property {(script: number, from: number, to: number, role: number) => number} assign
 * @property {(callback: Function) => number} isTraced
 * @property {(calls: () => number) => number} calibrate
 * @property {(thrown: object) => void} expectThrow
 * @property {(socket: number) => number} receivedAgo
 * @property {() => void} record
 * @property {() => void} collect
 * @property {() => number} isCollecting
 */

/** Past the end of any script. */
const END = 2 ** 31;
const SAMPLE_CALLS = 100;

/** It runs each kind of function that nobody writes, and gives an empty one. */
const SAMPLE = `(function () {
  class Base { field = 1; static other = 1; }
  class Derived extends Base { static other = 1; field = 1; }
  class Plain { field = 1; }
  class Static { static other = 1; }
  new Base(); new Derived(); new Plain(); new Static();
  return function empty() {};
})`;

/** @typedef {{name: string, file: string | null, descriptor: number | null}} Whereabouts As in `library.rs`. */

const DESCRIPTORS = '/proc/self/fd';

/** The loader knows a library by its path, and the number may once have been another copy's. @param {number} descriptor */
function pathOf(descriptor) {
  const spelling = fstatSync(descriptor).ino.toString(2).replace(/./g, (bit) => (bit === '1' ? '/.' : '/'));
  return `${DESCRIPTORS}${spelling}/${descriptor}`;
}

/** @param {string} name */
function findInMemory(name) {
  /** The listing has its own descriptor too, which is gone. @param {string} number */
  const isIt = (number) => existsSync(`${DESCRIPTORS}/${number}`) && readlinkSync(`${DESCRIPTORS}/${number}`).includes(name);
  return Number(readdirSync(DESCRIPTORS).find(isIt));
}

/** @param {Whereabouts} whereabouts @returns {Addon} */
function load({ name, file, descriptor }) {
  // It stays open, for ajaxtrace, workers and later attaches to find this copy by.
  descriptor ??= file ? openSync(file, 'r') : findInMemory(name);
  const module = { exports: /** @type {Addon} */ ({}) };
  process.dlopen(module, file && !existsSync(DESCRIPTORS) ? file : pathOf(descriptor));
  return module.exports;
}

/**
 * Puts the stubs in, and has them see a sample.
 * @param {Addon} addon
 * @param {import('./pins.js').Pins} pins
 * @param {string} lease
 * @param {import('../shared/messages.js').Settings} settings
 * @param {(() => void)[]} undo
 */
function install(addon, pins, lease, { symbols, track, mute, syscalls, cycleCounter }, undo) {
  const [marker, sample] = [pins.compile('(function mark() {})'), pins.compile(SAMPLE)];
  const mailbox = new Mailbox(track, marker.value);
  const cause = addon.install(Float64Array.from(symbols), mailbox.memory, lease, track, +mute, +syscalls, +cycleCounter);
  if (cause) throw new Error(cause);
  undo.push(() => {
    addon.remove();
    mailbox.close();
  });
  addon.assign(marker.id, 0, END, ROLE_MARKER);
  addon.assign(sample.id, 0, END, ROLE_SAMPLE);
  try {
    addon.expectThrow(mailbox);
    throw mailbox;
  } catch {
    // The stubs have seen it.
  }
  const empty = sample.value();
  const probeCost = addon.calibrate(() => {
    for (let call = 0; call < SAMPLE_CALLS; call++) empty();
    return SAMPLE_CALLS;
  });
  if (!probeCost) throw new Error('its interpreter does not go through its table');
  return { mailbox, probeCost };
}

module.exports = { END, install, load };
