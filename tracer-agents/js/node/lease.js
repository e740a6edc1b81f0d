'use strict';
// One thread's connection to ajaxtrace. When that ends, all that the agent has done is undone.

const { Socket } = require('node:net');

/** In bytes. ajaxtrace may be stopped, and the program goes on compiling. */
const MAX_UNSENT = 64 << 20;
const { parse, stringify } = JSON;

class Lease {
  /** @type {(() => void)[]} */
  undo = [];
  #socket;
  /** @type {Set<string>} */
  #said = new Set();

  /** @param {number} fd @param {(command: import('../shared/messages.js').Command) => void} obey */
  constructor(fd, obey) {
    // ajaxtrace takes our end's closing to mean that the thread is as it was.
    this.#socket = new Socket({ fd, readable: true, writable: true, allowHalfOpen: true }).setEncoding('utf8').unref();
    let begun = '';
    this.#socket.on('data', this.guarded((/** @type {string} */ text) => {
      const lines = (begun + text).split('\n');
      begun = lines.pop() ?? '';
      lines.forEach((line) => obey(parse(line)));
    }));
    for (const event of ['error', 'end']) {
      this.#socket.on(event, () => {
        this.restore();
        this.#socket.destroy();
      });
    }
  }

  restore() {
    this.undo.splice(0).reverse().forEach((step) => this.guarded(step)());
  }

  /** @param {import('../shared/messages.js').Message} message */
  send(message) {
    this.#socket.write(`${stringify(message)}\n`);
  }

  /** Each is said once. @type {import('../integrations/requests.js').Host['skip']} */
  skip = (code, name, reason) => {
    if (!this.#said.has(name + reason)) this.send({ type: 'skipped', code, name, reason });
    this.#said.add(name + reason);
  };

  /** The step reports its errors instead of throwing. @type {import('../integrations/requests.js').Guard} */
  guarded = (step) => (...args) => {
    try {
      step(...args);
    } catch (error) {
      this.send({ type: 'failed', cause: `its agent failed: ${error instanceof Error ? error.message : 'it threw'}` });
    }
  };

  isBackedUp() {
    if (this.#socket.writableLength < MAX_UNSENT) return false;
    this.skip('fell_behind', 'some scripts', 'over 64 MB of source was waiting to be read; choose fewer with --js-include');
    return true;
  }
}

module.exports = { Lease };
