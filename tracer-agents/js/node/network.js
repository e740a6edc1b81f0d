'use strict';
// Follows the requests that an attached Node sends and takes.

const { followFetch } = require('../integrations/fetch.js');
const { followHttp } = require('../integrations/http.js');
const { followHttp2 } = require('../integrations/http2.js');
const { Attempt, Requests } = require('../integrations/requests.js');
const { Scopes } = require('../integrations/scopes.js');
const { followServing } = require('../integrations/serving.js');
const { followOwnWebSocket } = require('../integrations/websockets.js');
const { isNarrowed } = require('../shared/selection.js');
const { INNERMOST, IS_BLIND, IS_GIVEN, IS_VALUED, LISTENING, MADE, OWNER } = require('./mailbox.js');
const { followPromises } = require('./promises.js');

/**
 * A mark is a number among the promises', so ajaxtrace knows its maker as it does theirs.
 * @param {import('./mailbox.js').Mailbox} mailbox @param {import('./addon.js').Addon} addon @param {boolean} isPartial
 * @returns {import('../integrations/scopes.js').Calls}
 */
function callsOf(mailbox, addon, isPartial) {
  const { context, memory } = mailbox;
  const isTraced = (/** @type {Function} */ callback) => addon.isTraced(callback) === 1;
  /** @template T @param {() => T} work */
  function thenUnbind(work) {
    try {
      return work();
    } finally {
      mailbox.unbind();
    }
  }
  return {
    innermost: () => memory[INNERMOST],
    mark: () => ++context[MADE],
    own(mark, isGiven) {
      context[OWNER] = mark ?? 0;
      context[IS_GIVEN] = isGiven ? 1 : 0;
    },
    takeUp(mark, work) {
      mailbox.takeUp(mark ?? 0);
      return thenUnbind(work);
    },
    serving(token, work) {
      mailbox.bind(token);
      return thenUnbind(work);
    },
    isTraced,
    mayBeGiven: isTraced,
    isBlind: () => isPartial || memory[IS_BLIND] === 1,
  };
}

/**
 * @param {import('./mailbox.js').Mailbox} mailbox
 * @param {import('./addon.js').Addon} addon
 * @param {import('../shared/messages.js').Settings} settings
 * @param {import('../integrations/requests.js').Host['skip']} skip
 * @param {(() => void)[]} undo
 */
function followNetwork(mailbox, addon, settings, skip, undo) {
  const { context, notes, heldNotes } = mailbox;
  const scopes = new Scopes(callsOf(mailbox, addon, isNarrowed(settings)));
  const promises = followPromises(mailbox, scopes, undo);
  const origins = new Set(settings.propagate.map((origin) => new URL(origin).origin));
  let lastToken = 0;
  const requests = new Requests({
    notes,
    skip,
    receivedAgo: addon.receivedAgo,
    isValued: () => mailbox.memory[IS_VALUED] === 1,
    newToken: () => (lastToken = (lastToken % 0x7fffffff) + 1),
    replyingThisTurn: promises.replyingThisTurn,
    sent(fields, cause) {
      const lineage = cause === 'context' ? promises.lineage() : undefined;
      const repeats = cause instanceof Attempt ? cause.token : 0;
      if (context[OWNER] !== 0 && context[IS_GIVEN] === 0) notes.owned({ mark: context[OWNER] });
      heldNotes.lineage({ token: fields.token, repeats, listening: context[LISTENING], isKnown: Boolean(lineage), promises: lineage });
      notes.sent(fields);
    },
    listening(token) {
      const outer = context[LISTENING];
      promises.replying((context[LISTENING] = token));
      return outer;
    },
  }, scopes, (origin) => (origins.has(origin) ? 'traceparent' : undefined), undo);
  followHttp(requests);
  followHttp2(requests);
  followFetch(requests);
  followServing(requests, true);
  followOwnWebSocket(requests);
  return requests;
}

module.exports = { followNetwork };
