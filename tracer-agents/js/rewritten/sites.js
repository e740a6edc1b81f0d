'use strict';
// Finds the code that called into this agent, and the library that it belongs to.

const { packageOf } = require('../shared/packages.js');

const MAX_SCRIPTS = 5000;
const SETTINGS = ['prepareStackTrace', 'stackTraceLimit'];

/** @param {number} limit @returns {NodeJS.CallSite[]} Innermost first. It takes microseconds. */
function callSites(limit) {
  const own = SETTINGS.map((name) => Object.hasOwn(Error, name));
  const before = SETTINGS.map((name) => Reflect.get(Error, name));
  try {
    Error.prepareStackTrace = (_, sites) => sites;
    Error.stackTraceLimit = limit;
    const sites = /** @type {unknown} */ (new Error().stack);
    return Array.isArray(sites) ? sites.filter((site) => site.getFileName()?.includes('/') && !site.getFileName().endsWith('/launch/bundle.cjs')) : [];
  } catch {
    // The program has frozen `Error`.
    return [];
  } finally {
    SETTINGS.forEach((name, at) => (own[at] ? Reflect.set(Error, name, before[at]) : Reflect.deleteProperty(Error, name)));
  }
}

class Bundles {
  /** @type {Map<string, {shift: number, starts: [number, string][]}>} By file. */
  #tables = new Map();

  /** The running script tells where its packages start. @param {number} shift @param {[number, string][]} starts */
  add(shift, starts) {
    const file = callSites(6)[0]?.getFileName();
    if (file && this.#tables.size < MAX_SCRIPTS) this.#tables.set(file, { shift, starts });
  }

  /** @param {NodeJS.CallSite} site @returns {string} Empty if it is in none of a bundle's libraries. */
  packageAt(site) {
    const { shift = 0, starts = [] } = this.#tables.get(site.getFileName() ?? '') ?? {};
    const position = starts.length > 0 ? site.getPosition() - shift : 0;
    return starts.findLast(([start]) => start <= position)?.[1] ?? '';
  }

  /** @param {number} from @param {number} [to] @returns {string} The nearest package among those callers. */
  findCaller(from, to) {
    for (const site of callSites(14).slice(from, to)) {
      const name = site.isAsync() ? '' : this.packageAt(site) || packageOf(String(site.getFileName()).split('?')[0]);
      if (name !== '') return name;
    }
    return '';
  }
}

module.exports = { Bundles, callSites };
