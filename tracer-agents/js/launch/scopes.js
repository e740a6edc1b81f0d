'use strict';
// What scopes need of a launched program: its calls, and where the runtime has hooks, its promises.

const { promiseHooks } = require('node:v8');
const { Scopes } = require('../integrations/scopes.js');
const { isTraced } = require('../rewritten/evidence.js');
const { Tag } = require('../shared/protocol.js');
const { Stamped } = require('../shared/stamped.js');

/** @param {Scopes} scopes @returns {() => void} Stops it. */
function inheritInPromises(scopes) {
  class Stamp extends Stamped {
    /** @type {import('../integrations/scopes.js').Scope | undefined} */
    #scope;

    /** @param {object} promise */
    static init(promise) {
      const scope = scopes.inherited();
      if (scope && !(#scope in promise)) new Stamp(promise).#scope = scope;
    }

    /** @param {object} promise */
    static before(promise) {
      scopes.enter(#scope in promise ? promise.#scope : undefined);
    }
  }
  const stop = promiseHooks.createHook({ init: Stamp.init, before: Stamp.before, after: () => scopes.enter(undefined) });
  return () => stop();
}

/**
 * @param {import('../rewritten/recorder.js').Recorder} recorder
 * @param {{isPartial: boolean, hasHooks: boolean}} options
 */
function scopesFor(recorder, { isPartial, hasHooks }) {
  const { stack } = recorder;
  /** @type {Scopes} */
  const scopes = new Scopes({
    innermost: () => stack.top,
    mark: () => ({ cause: recorder.current(), flow: recorder.flow }),
    own: (mark) => void (recorder.owner = mark?.cause && scopes.open.has(mark.flow) ? mark : undefined),
    takeUp: (mark, work) => recorder.turnTo(Tag.TAKE_UP, mark?.cause ?? 0, mark?.flow ?? 0, work),
    serving: (token, work) => (stack.top !== null && recorder.flow === token ? work() : recorder.turnTo(Tag.BIND, token, token, work)),
    isTraced,
    mayBeGiven: (callback) => recorder.isGiving(callback),
    isBlind: () => isPartial,
  });
  if (hasHooks) scopes.onFirstRequest = () => void recorder.whenStopped.push(inheritInPromises(scopes));
  return scopes;
}

module.exports = { scopesFor };
