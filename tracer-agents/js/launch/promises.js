'use strict';
// Carries a scope, and the `fetch` that is at work, along a launched Node's promises.
//
// An `AsyncLocalStorage` would turn async hooks on, with which many releases die of a stack overflow.

const { promiseHooks } = require('node:v8');
const { Stamped } = require('../shared/stamped.js');

/** @typedef {{cause: number, token: number}} Fetch */

/** @param {import('../integrations/scopes.js').Scopes} scopes @param {(() => void)[]} undo */
function followPromises(scopes, undo) {
  /** @type {Fetch | undefined} */
  let fetching;
  let isOn = false;

  class Stamp extends Stamped {
    /** @type {import('../integrations/scopes.js').Scope | undefined} */
    #scope;
    #fetch = fetching;

    /** @param {object} promise */
    static init(promise) {
      const scope = scopes.inherited();
      if ((scope || fetching) && !(#scope in promise)) new Stamp(promise).#scope = scope;
    }

    /** @param {object} promise */
    static before(promise) {
      fetching = #fetch in promise ? promise.#fetch : undefined;
      scopes.enter(#scope in promise ? promise.#scope : undefined);
    }

    static after() {
      fetching = undefined;
      scopes.enter(undefined);
    }
  }

  /** The hooks slow every promise, so they wait until there is something to carry. */
  function start() {
    if (isOn) return;
    isOn = true;
    const stop = promiseHooks.createHook({ init: Stamp.init, before: Stamp.before, after: Stamp.after });
    undo.push(() => stop());
  }

  return {
    start,
    fetching: () => fetching,
    /** @template T @param {Fetch} fetch @param {() => T} work */
    within(fetch, work) {
      start();
      const outer = fetching;
      fetching = fetch;
      try {
        return work();
      } finally {
        fetching = outer;
      }
    },
  };
}

module.exports = { followPromises };
