'use strict';
// The messages that a page posts to itself, as React's scheduler does to get a task.

/** Beyond so many, the other end is not listening here. */
const MAX_WAITING = 100;

/** @typedef {{peer: Port, waiting: import('./turns.js').Deferred[], isHeard: boolean}} Port */

class Ports {
  /** @type {WeakMap<object, Port>} */
  #ports = new WeakMap();
  #turns;

  /** @param {import('./turns.js').Turns} turns */
  constructor(turns) {
    this.#turns = turns;
  }

  /** @param {object} first @param {object} second @returns {boolean} Whether that is news. */
  pair(first, second) {
    if (this.#ports.has(first)) return false;
    const [one, other] = /** @type {Port[]} */ (/** @type {unknown} */ ([first, second].map(() => ({ waiting: [], isHeard: false }))));
    [one.peer, other.peer] = [other, one];
    this.#ports.set(first, one).set(second, other);
    return true;
  }

  /** @param {object} port @param {() => import('./turns.js').Context} context The running code's. */
  posted(port, context) {
    const peer = this.#ports.get(port)?.peer;
    if (!peer) return;
    const deferred = this.#turns.defer(context(), 'queue');
    peer.waiting.push(deferred);
    // A port that has gone to a worker never answers here, and must hold up no other flow's work.
    if (!peer.isHeard) this.#turns.drop(deferred);
    if (peer.waiting.length > MAX_WAITING) this.closed(port);
  }

  /** @param {object} port Its messages are followed no further. */
  closed(port) {
    const own = this.#ports.get(port);
    for (const end of own ? [own, own.peer] : []) {
      end.waiting.splice(0).forEach((deferred) => this.#turns.drop(deferred));
      end.isHeard = false;
    }
    this.#ports.delete(port);
  }

  /** @param {object} port Its next message has come. */
  received(port) {
    const own = this.#ports.get(port);
    const deferred = own?.waiting.shift();
    if (own) own.isHeard = true;
    return deferred && this.#turns.due(deferred, 'message');
  }
}

module.exports = { Ports };
