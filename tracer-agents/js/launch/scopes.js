'use strict';
// What scopes need of a launched program's calls.

const { Scopes } = require('../integrations/scopes.js');
const { isTraced } = require('../rewritten/evidence.js');
const { Tag } = require('../shared/protocol.js');

/**
 * @param {import('../rewritten/recorder.js').Recorder} recorder
 * @param {boolean} isPartial
 */
function scopesFor(recorder, isPartial) {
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
  return scopes;
}

module.exports = { scopesFor };
