'use strict';
// Pins functions to V8's interpreter, where the stubs are, and leaves all other code compiled.
//
// Asking the debugger where breakpoints could go gives each function in the range break info, and
// V8 will not baseline-compile, optimise or inline such a function. Disconnecting drops it all.

const { Session } = require('node:inspector');
const { cachedDataVersionTag, setFlagsFromString } = require('node:v8');
const vm = require('node:vm');
const { isMainThread } = require('node:worker_threads');

/** @typedef {{ scriptId: string, url: string, startLine: number, startColumn: number, length: number, hasMap: boolean }} Script */
/** @typedef {[offset: number, line: number, column: number]} Place */

class Pins {
  #session = new Session();
  /** @type {Script[]} */
  #waiting = [];
  /** @type {(script: Script) => void} */
  #onScript = (script) => void this.#waiting.push(script);
  #hasPausedBaseline = false;

  constructor() {
    this.#session.connect();
    // A script is announced after it is compiled and before it runs.
    this.#session.on('Debugger.scriptParsed', ({ params: { scriptId, url, startLine, startColumn, length = 0, sourceMapURL } }) =>
      this.#onScript({ scriptId, url, startLine, startColumn, length, hasMap: Boolean(sourceMapURL) }));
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
    const script = this.#waiting.findLast(({ url }) => url === filename);
    if (!script) throw new Error('its debugger does not announce scripts');
    this.pin(script);
    return { id: Number(script.scriptId), value };
  }

  /**
   * @param {(script: Script) => void} onScript Hears of each new one from now on.
   * @returns {Script[]} Those that there are.
   */
  watch(onScript) {
    this.#onScript = onScript;
    return this.#waiting.splice(0);
  }

  /** @param {Script} script @returns {string} */
  sourceOf({ scriptId }) {
    return this.#post('Debugger.getScriptSource', { scriptId }).scriptSource ?? '';
  }

  /**
   * Pins the functions that reach into a part of a script. Once its top level has been collected,
   * V8 takes only a part that lies within a live function, and reports no error for others.
   * @param {Script} script @param {Place} [from] @param {Place} [last] The last character of the part.
   * @returns {boolean} Whether it is sure to have worked.
   */
  pin({ scriptId, startLine, startColumn }, from = [0, 0, 0], last = undefined) {
    /** @param {Place} place @param {number} further */
    const locate = ([, line, column], further) => ({
      scriptId,
      lineNumber: Math.max(0, startLine + line),
      columnNumber: Math.max(0, (line === 0 ? startColumn : 0) + column + further),
    });
    const range = { start: locate(from, 0), end: last && locate(last, 1) };
    return this.#post('Debugger.getPossibleBreakpoints', range).locations?.length > 0;
  }

  /**
   * To pin a function that has baseline code, V8 walks the heap. A breakpoint on a builtin discards
   * all baseline and optimised code in two walks.
   */
  discardCompiledCode() {
    const { objectId } = this.#post('Runtime.evaluate', { expression: 'Math.fround' }).result;
    this.#post('Debugger.removeBreakpoint', this.#post('Debugger.setBreakpointOnFunctionCall', { objectId }));
  }

  /**
   * So that no function gets baseline code while it waits for its pin. The flag is the whole
   * process's, and a worker could end before it has put it back.
   */
  pauseBaseline() {
    if (!isMainThread || this.#hasPausedBaseline) return;
    const before = cachedDataVersionTag();
    setFlagsFromString('--no-sparkplug');
    // The tag is a hash of the flags, so this leaves alone a program that has it off itself.
    this.#hasPausedBaseline = cachedDataVersionTag() !== before;
  }

  resumeBaseline() {
    if (this.#hasPausedBaseline) setFlagsFromString('--sparkplug');
    this.#hasPausedBaseline = false;
  }

  release() {
    this.resumeBaseline();
    this.#session.disconnect();
  }
}

module.exports = { Pins };
