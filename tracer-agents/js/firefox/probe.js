'use strict';
// The USDT probe of one process, and its view of the kernel's clock, through js-ctypes.
//
// The sandbox lets a content process open none of our files. So the probe's library is written to
// an anonymous one, and ajaxtrace finds that among the process's descriptors.

const { measureOffset } = require('../shared/clock.js');
const { announcement, recordsIn } = require('../shared/records.js');

const MFD_CLOEXEC = 1;
const PROT_READ_EXEC = 5;
const MAP_PRIVATE = 2;
const CLOCK_MONOTONIC = 1;
/** Batches that may wait for ajaxtrace to attach to the probe. */
const MAX_WAITING = 1000;

class Probe {
  /** @type {Uint32Array[] | null} */
  #waiting = [];
  #fire;
  #release;
  #addressOf;
  dropped = 0;

  /** @param {{bytes: number[], entry: number}} library With the file offset of its function. */
  constructor({ bytes, entry }) {
    const { ctypes } = ChromeUtils.importESModule('resource://gre/modules/ctypes.sys.mjs');
    const { int, long, size_t: size, uintptr_t: address, voidptr_t: pointer } = ctypes;
    const libc = ctypes.open('libc.so.6');
    /** @param {string} name @param {Xpcom[]} types */
    const declare = (name, ...types) => libc.declare(name, ctypes.default_abi, ...types);

    this.descriptor = declare('memfd_create', int, ctypes.char.ptr, int)('ajaxtrace', MFD_CLOEXEC);
    const { descriptor } = this;
    declare('write', long, int, pointer, size)(descriptor, Uint8Array.from(bytes), bytes.length);
    const map = declare('mmap', address, pointer, size, int, int, int, long);
    const base = map(null, bytes.length, PROT_READ_EXEC, MAP_PRIVATE, descriptor, 0);
    if (ctypes.UInt64.hi(base) === 0xffffffff) throw new Error(`cannot map the probe (errno ${ctypes.errno})`);
    const type = ctypes.FunctionType(ctypes.default_abi, ctypes.void_t, [pointer, size]);
    this.#fire = ctypes.cast(address(Number(base.toString()) + entry), type.ptr);
    this.#release = () => {
      declare('munmap', int, address, size)(base, bytes.length);
      declare('close', int, int)(descriptor);
    };
    this.#addressOf = declare('memset', address, pointer, int, size);
    /** @type {(micros: number) => void} */
    this.sleep = declare('usleep', int, ctypes.unsigned_int);
    const readClock = declare('clock_gettime', int, int, pointer);
    const time = new Uint32Array(4);
    this.clockOffset = measureOffset(() => ChromeUtils.now(), () => readClock(CLOCK_MONOTONIC, time) + time[0] * 1e9 + time[2]);
  }

  /** @param {Uint32Array} batch @param {number} halves */
  send(batch, halves) {
    if (this.#waiting === null) this.#fire(batch, 4 * halves);
    else if (this.#waiting.length < MAX_WAITING) this.#waiting.push(batch.slice(0, halves));
    else this.dropped += recordsIn(batch);
  }

  /** Whether records wait for ajaxtrace to attach. */
  get holdsRecords() {
    return this.#waiting?.some((batch) => recordsIn(batch) > 0) ?? false;
  }

  /** ajaxtrace has attached. */
  open() {
    const waiting = this.#waiting ?? [];
    this.#waiting = null;
    waiting.forEach((batch) => this.send(batch, batch.length));
  }

  /**
   * Has the kernel watch this thread's syscalls, and copy a `Position` onto each.
   * @param {number} track
   * @param {Uint32Array} position In a buffer too large for the collector to move.
   */
  watch(track, position) {
    const batch = announcement(track, Number(this.#addressOf(position, 0, 0).toString()));
    this.send(batch, batch.length);
  }

  close() {
    this.#fire = () => {};
    this.#release();
  }
}

module.exports = { Probe };
