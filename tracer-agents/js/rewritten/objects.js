'use strict';
// Counts the objects of each `new`, and those of them that the collector has freed.

class Objects {
  isLive = true;
  /** @type {Map<number, {site: number, created: number, alive: number}>} Since the last report. */
  #changes = new Map();
  #onChange;
  #registry = new FinalizationRegistry((/** @type {number} */ site) => this.#of(site).alive--);

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** @param {number} site */
  #of(site) {
    let change = this.#changes.get(site);
    if (change === undefined) {
      this.#changes.set(site, (change = { site, created: 0, alive: 0 }));
      this.#onChange();
    }
    return change;
  }

  /** @param {object} object @param {number} site 0 if it is in a hidden library. */
  created(object, site) {
    if (this.isLive && site !== 0) {
      const change = this.#of(site);
      change.created++;
      change.alive++;
      this.#registry.register(object, site);
    }
    return object;
  }

  takeChanges() {
    const changes = [...this.#changes.values()];
    this.#changes.clear();
    return changes;
  }
}

module.exports = { Objects };
