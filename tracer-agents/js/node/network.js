'use strict';
// Follows the requests that an attached Node sends and takes.

const { followFetch } = require('../integrations/fetch.js');
const { followHttp } = require('../integrations/http.js');
const { followHttp2 } = require('../integrations/http2.js');
const { followPackages } = require('../integrations/modules.js');
const { PACKAGES } = require('../integrations/packages.js');
const { Attempt, Requests } = require('../integrations/requests.js');
const { followServers } = require('../integrations/server.js');
const { LISTENING } = require('./mailbox.js');
const { followPromises } = require('./promises.js');

/**
 * @param {import('./mailbox.js').Mailbox} mailbox
 * @param {string[]} propagate
 * @param {import('../integrations/requests.js').Host['skip']} skip
 * @param {(() => void)[]} undo
 */
function followNetwork(mailbox, propagate, skip, undo) {
  const { context, notes, heldNotes } = mailbox;
  const promises = followPromises(mailbox, undo);
  const origins = new Set(propagate.map((origin) => new URL(origin).origin));
  let lastToken = 0;
  const requests = new Requests({
    notes,
    skip,
    newToken: () => (lastToken = (lastToken % 0x7fffffff) + 1),
    replyingThisTurn: promises.replyingThisTurn,
    sent(fields, cause) {
      const lineage = cause === 'context' ? promises.lineage() : undefined;
      const repeats = cause instanceof Attempt ? cause.token : 0;
      heldNotes.lineage({ token: fields.token, repeats, listening: context[LISTENING], isKnown: Boolean(lineage), promises: lineage });
      notes.sent(fields);
    },
    listening(token) {
      const outer = context[LISTENING];
      promises.replying((context[LISTENING] = token));
      return outer;
    },
    serving(token, work) {
      mailbox.bind(token);
      try {
        return work();
      } finally {
        mailbox.unbind();
      }
    },
  }, (origin) => (origins.has(origin) ? 'traceparent' : undefined), undo);
  followHttp(requests);
  followHttp2(requests);
  followFetch(requests);
  followServers(requests, true);
  followPackages(requests, PACKAGES);
  return requests;
}

module.exports = { followNetwork };
