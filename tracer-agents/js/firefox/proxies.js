'use strict';
// Which origins may be development servers, which pass their pages' calls on to a traced process.

const LOOPBACK = /^https?:\/\/((.+\.)?localhost|127(\.\d+){3}|\[::1\])(:\d+)?$/;
/** A launched server may begin to listen at any time. */
const ANSWER_MILLIS = 1000;
const MAX_ORIGINS = 1000;

class Proxies {
  /** @type {Map<string, {mayBe: boolean, asked: number}>} */
  #origins = new Map();
  #send;

  /** @param {(message: import('../shared/messages.js').Message) => void} send */
  constructor(send) {
    this.#send = send;
  }

  /** No request waits for the answer, which a page's document has asked for. @param {string} origin */
  mayBe(origin) {
    const { mayBe = false, asked = -Infinity } = this.#origins.get(origin) ?? {};
    if (LOOPBACK.test(origin) && ChromeUtils.now() - asked > ANSWER_MILLIS) {
      this.learn(origin, mayBe);
      this.#send({ type: 'listens', origin });
    }
    return mayBe;
  }

  /** @param {string} origin @param {boolean} mayBe */
  learn(origin, mayBe) {
    if (this.#origins.size >= MAX_ORIGINS) this.#origins.clear();
    this.#origins.set(origin, { mayBe, asked: ChromeUtils.now() });
  }

  askOfTabs() {
    for (const { gBrowser } of Services.wm.getEnumerator('navigator:browser')) {
      for (const { currentURI } of gBrowser.browsers) this.mayBe(currentURI.prePath);
    }
  }
}

module.exports = { Proxies };
