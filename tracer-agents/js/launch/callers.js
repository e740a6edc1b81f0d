'use strict';
// Gives the hooks of an attached Node the recorder, in place of the probes' mailbox and promise
// hooks, and so decides who a request's caller and listeners are.

const { EventEmitter } = require('node:events');
const { isTraced } = require('../rewritten/evidence.js');

/** Attempts have the upper half of the tokens. */
const FIRST_TOKEN = 2 ** 31;
const MAX_ATTEMPTS = 10_000;
const REDIRECTS = [301, 302, 303, 307, 308];
const { listeners } = EventEmitter.prototype;

/**
 * @param {import('../rewritten/recorder.js').Recorder} recorder
 * @param {() => {token: number, cause: number} | undefined} fetching The `fetch` that is at work.
 */
function adapt(recorder, fetching) {
  /** @type {Map<number, {cause: number, flow: number, turnovers: number, redirects: boolean}>} */
  const attempts = new Map();

  /** @param {any} note */
  function note(note) {
    const known = note.type === 'answered' && attempts.get(note.id);
    if (known) known.redirects = REDIRECTS.includes(note.status);
    if (note.type !== 'sent') return recorder.note(note);
    const fetch = note.lineage && fetching();
    const cause = note.after ? attempts.get(note.after)?.cause : (fetch?.cause ?? (note.lineage && recorder.current()));
    if (fetch) fetch.token = FIRST_TOKEN + note.id;
    const { flow, turnovers } = recorder;
    attempts.set(note.id, { cause, flow, turnovers, redirects: false }).delete(note.id - MAX_ATTEMPTS);
    recorder.note({ ...note, cause });
  }

  /**
   * A library's listener may call anybody's function, and send anybody's request.
   * @param {number} id @param {object} [emitter] @param {unknown} [event]
   */
  function replying(id, emitter, event) {
    const attempt = attempts.get(id);
    const isOwn = attempt !== undefined && (attempt.turnovers === recorder.turnovers
      || (emitter !== undefined && Reflect.apply(listeners, emitter, [event]).some(isTraced)));
    recorder.cause = recorder.reply = isOwn ? FIRST_TOKEN + id : 0;
    recorder.causeFlow = attempt?.flow ?? 0;
    recorder.behind = attempt?.redirects && event === 'response' ? attempt.cause || 0 : 0;
  }

  const promises = { lineage: () => [], replying, replyingThisTurn() {} };
  return { mailbox: { note, context: new Float64Array(4) }, promises };
}

module.exports = { FIRST_TOKEN, adapt };
