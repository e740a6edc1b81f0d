'use strict';
// Pins scripts to V8's interpreter, where the probes are, and leaves all other code compiled.
//
// Asking the debugger where breakpoints could go gives each function in the range break info, and
// V8 will not baseline-compile, optimise or inline such a function. Disconnecting drops it all.

const { Session } = require('node:inspector');
const { performance } = require('node:perf_hooks');
const { setFlagsFromString } = require('node:v8');
const vm = require('node:vm');

/** @typedef {{ scriptId: string, url: string }} Script */
/** @typedef {{ scriptId: string, lineNumber: number, columnNumber: number }} Location */

/** After this long, or for a script this large, all baseline code is dropped in one go. */
const TIMEOUT_MS = 300;
const LARGE_SCRIPT = 200_000;

class Pins {
  #session = new Session();
  /** @type {Script[]} */
  #waiting = [];
  /** @type {(script: Script) => void} */
  #onScript = (script) => void this.#waiting.push(script);
  #deadline = Infinity;

  constructor() {
    // Or a new Worker may copy V8's builtins, trap instructions and all.
    setFlagsFromString('--no-short-builtin-calls');
    this.#session.connect();
    // A script is announced after it is compiled and before it runs.
    this.#session.on('Debugger.scriptParsed', ({ params }) => this.#onScript(params));
    // Without the limit the debugger would keep the source of every collected script.
    this.#post('Debugger.enable', { maxScriptsCacheSize: 0 });
    // So that a `debugger` statement does nothing, as before.
    this.#post('Debugger.setBreakpointsActive', { active: false });
  }

  /**
   * On a session of the same thread, a command is complete when `post` returns.
   * @param {string} method
   * @param {object} [params]
   * @returns {any}
   */
  #post(method, params) {
    let reply = {};
    this.#session.post(method, params, (_error, result) => (reply = result ?? {}));
    return reply;
  }

  /**
   * Compiles and pins an expression of our own, in a script to itself.
   * @param {string} source
   */
  compile(source) {
    // V8 would reuse the script of an earlier attach, and not announce it.
    const filename = `ajaxtrace:${process.hrtime.bigint()}`;
    const value = vm.runInThisContext(source, { filename });
    const scriptId = this.#waiting.findLast(({ url }) => url === filename)?.scriptId;
    if (!scriptId) throw new Error('its debugger does not announce scripts');
    this.pin(scriptId);
    return { scriptId, value };
  }

  /**
   * Offers every script, now and later, to a callback that may `pin` it.
   * @param {(script: Script) => void} offer
   */
  pinAll(offer) {
    // Node 20 and 22: a closure keeps its baseline code if a sibling closure is optimised.
    // Switching coverage on and off drops all optimised code first. It would also end the
    // program's own coverage, under which nothing is optimised anyway.
    if (parseInt(process.versions.node) < 24 && !process.env.NODE_V8_COVERAGE) {
      for (const step of ['enable', 'startPreciseCoverage', 'disable']) this.#post(`Profiler.${step}`);
    }
    this.#onScript = offer;
    this.#deadline = performance.now() + TIMEOUT_MS;
    this.#waiting.splice(0).forEach(offer);
    this.#deadline = Infinity;
    // Node 24 and 26: new closures get the discarded baseline code until a full collection.
    collectGarbage();
  }

  /**
   * @param {string} scriptId
   * @returns {string} The script's source.
   */
  pin(scriptId) {
    /** @type {string} */
    const source = this.#post('Debugger.getScriptSource', { scriptId }).scriptSource ?? '';
    if (source.length > LARGE_SCRIPT && this.#deadline < Infinity) this.#deadline = 0;
    const start = { scriptId, lineNumber: 0, columnNumber: 0 };
    if (this.#pinRange({ start }).length === 0) this.#pinEachFunction(start, source);
    return source;
  }

  /**
   * Node 24 and 26, once a CommonJS wrapper has been collected: V8 takes only ranges within a live
   * function, and reports no error for others. Every function holds a `{` or a `=`.
   * @param {Location} covered Where to start.
   * @param {string} source
   */
  #pinEachFunction(covered, source) {
    source.split(/\r\n|[\n\r\u2028\u2029]/).forEach((line, lineNumber) => {
      for (const { index: columnNumber } of line.matchAll(/[{=]/g)) {
        if ((lineNumber - covered.lineNumber || columnNumber - covered.columnNumber) < 0) continue;
        const start = { scriptId: covered.scriptId, lineNumber, columnNumber };
        const end = this.#pinRange({ start, restrictToFunction: true }).at(-1);
        if (!end) continue;
        // This reaches the functions nested in it.
        this.#pinRange({ start, end });
        covered = end;
      }
    });
  }

  /**
   * @param {{ start: Location, end?: Location, restrictToFunction?: boolean }} range
   * @returns {Location[]}
   */
  #pinRange(range) {
    if (performance.now() > this.#deadline) {
      // Each function with baseline code costs a walk of the heap. A breakpoint on a builtin
      // discards all of it in one walk, though Node's own code then traps until it is hot again.
      this.#deadline = Infinity;
      const { objectId } = this.#post('Runtime.evaluate', { expression: 'Math.fround' }).result;
      const breakpoint = this.#post('Debugger.setBreakpointOnFunctionCall', { objectId });
      this.#post('Debugger.removeBreakpoint', breakpoint);
    }
    return this.#post('Debugger.getPossibleBreakpoints', range).locations ?? [];
  }

  release() {
    this.#session.disconnect();
  }
}

/** The flag is the whole process's, so another thread's agent may switch it in between. */
function collectGarbage() {
  const exposed = () => vm.runInNewContext('globalThis.gc', {}, { filename: 'ajaxtrace:gc' });
  let gc = exposed();
  for (let tries = 0; !gc && tries < 100; tries++) {
    setFlagsFromString('--expose-gc');
    gc = exposed();
    setFlagsFromString('--no-expose-gc');
  }
  gc();
}

module.exports = { Pins };
