'use strict';
// Decides who a request's caller and listeners are, in a launched program.

const { EventEmitter } = require('node:events');
const { isTraced } = require('../rewritten/evidence.js');

const MAX_ATTEMPTS = 10_000;
const REDIRECTS = [301, 302, 303, 307, 308];
const { listeners } = EventEmitter.prototype;

/**
 * @param {import('../rewritten/recorder.js').Recorder} recorder
 * @param {() => {token: number, cause: number} | undefined} fetching The `fetch` that is at work.
 * @param {import('./session.js').Session} session
 * @returns {import('../integrations/requests.js').Host}
 */
function hostFor(recorder, fetching, session) {
  /** @type {Map<number, {cause: number, flow: number, turnovers: number, redirects: boolean}>} */
  const attempts = new Map();
  let listening = 0;
  return {
    notes: recorder.notes,
    skip: session.skip.bind(session),
    receivedAgo: session.addon.receivedAgo,
    isValued: () => recorder.stack.isValued(),
    newToken: () => (recorder.isLive ? recorder.stack.newToken() : 0),

    sent(fields, how) {
      const fetch = how === 'context' ? fetching() : undefined;
      const cause = (typeof how === 'object' ? attempts.get(how.token)?.cause : how === 'context' && (fetch?.cause ?? recorder.current())) || 0;
      if (fetch) fetch.token = fields.token;
      attempts.set(fields.token, { cause, flow: recorder.flow, turnovers: recorder.turnovers, redirects: false });
      if (attempts.size >= 2 * MAX_ATTEMPTS) [...attempts.keys()].slice(0, MAX_ATTEMPTS).forEach((old) => attempts.delete(old));
      recorder.notes.sent({ ...fields, cause });
    },

    answered(token, status) {
      const attempt = attempts.get(token);
      if (attempt) attempt.redirects = REDIRECTS.includes(status);
    },

    // A library's listener may call anybody's function, and send anybody's request.
    listening(token, emitter, event) {
      const [outer, attempt] = [listening, attempts.get(token)];
      const isOwn = attempt !== undefined && (attempt.turnovers === recorder.turnovers
        || isTraced(emitter) || (typeof emitter === 'object' && Reflect.apply(listeners, emitter, [event]).some(isTraced)));
      listening = token;
      recorder.cause = recorder.reply = isOwn ? token : 0;
      recorder.causeFlow = attempt?.flow ?? 0;
      recorder.behind = attempt?.redirects && event === 'response' ? attempt.cause : 0;
      return outer;
    },
  };
}

module.exports = { hostFor };
