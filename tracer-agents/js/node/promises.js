'use strict';
// Numbers promises as they are made, and keeps the mailbox told whose reaction is running.
//
// The numbers are a clock. ajaxtrace knows which call was on top when each was made, and so ties a
// resume to its `await` and a callback to its `then`.

const { queueMicrotask } = globalThis;
const { max } = Math;
const { promiseHooks } = require('node:v8');
const { Stamped } = require('../shared/stamped.js');
const { MADE, REACTION, REPLY } = require('./mailbox.js');

/** How many reactions back a request's caller is looked for. */
const LINEAGE = 32;

/**
 * @typedef {object} Reaction
 * @property {number} id
 * @property {Reaction | undefined} parent
 * @property {number} depth
 * @property {number} woken The newest promise when the event loop last settled one that led to it.
 */

/**
 * @typedef {object} Promises
 * @property {() => number[]} lineage The running reaction, the one that set it up, and so on.
 *   A 0 comes before the first of those that had to wait for the event loop.
 * @property {(request: number) => void} replying Promises now settle because of this request.
 * @property {(request: number) => void} replyingThisTurn So they do until the microtasks run out.
 */

/**
 * Trims the chain now and then, or a loop of awaits would keep all of it.
 * @param {number} id
 * @param {Reaction | undefined} parent
 * @param {number} woken
 * @returns {Reaction}
 */
function link(id, parent, woken) {
  if (parent?.depth === 2 * LINEAGE) parent = newest(parent, LINEAGE);
  return { id, parent, depth: (parent?.depth ?? 0) + 1, woken: max(woken, parent?.woken ?? 0) };
}

/**
 * @param {Reaction | undefined} reaction
 * @param {number} count
 * @returns {Reaction | undefined}
 */
function newest(reaction, count) {
  return reaction && count > 0 ? link(reaction.id, newest(reaction.parent, count - 1), reaction.woken) : undefined;
}

/**
 * @param {import('./mailbox.js').Mailbox} mailbox
 * @param {import('../integrations/scopes.js').Scopes} scopes
 * @param {(() => void)[]} undo
 * @returns {Promises}
 */
function followPromises({ context }, scopes, undo) {
  /** @type {Reaction | undefined} */
  let reaction;
  let replying = 0;
  /** @type {number | undefined} The reply that this turn of the event loop is about. */
  let turn;
  const endTurn = () => {
    turn = undefined;
    replying = 0;
  };
  const endTurnAfterMicrotasks = () => process.nextTick(endTurn);

  class Stamp extends Stamped {
    #scope = scopes.inherited();
    #id = ++context[MADE];
    #madeIn = reaction;
    /** @type {object | undefined} The promise that this one waits for, until its reaction. */
    #source;
    /** The request whose reply led to its being settled. */
    #reply = 0;
    #woken = 0;

    /** @param {object} promise @param {object | undefined} source */
    static init(promise, source) {
      if (!(#id in promise)) new Stamp(promise).#source = source;
    }

    /** @param {object} promise */
    static settled(promise) {
      if (!(#id in promise)) return;
      promise.#reply = replying;
      promise.#woken = reaction ? reaction.woken : context[MADE];
    }

    /** @param {object} promise */
    static before(promise) {
      if (!(#id in promise)) return Stamp.after();
      const source = promise.#source;
      // Nothing tells when a promise from before the attach was settled.
      const woken = !source ? 0 : #id in source ? source.#woken : context[MADE];
      reaction = link(promise.#id, promise.#madeIn, woken);
      promise.#source = undefined;
      scopes.enter(promise.#scope);
      context[REACTION] = promise.#id;
      context[REPLY] = replying = source && #id in source ? source.#reply : 0;
    }

    static after() {
      reaction = undefined;
      scopes.enter(undefined);
      context[REACTION] = context[REPLY] = 0;
      replying = turn ?? 0;
    }
  }
  const { init, settled, before, after } = Stamp;
  const stop = promiseHooks.createHook({ init, settled, before, after });
  undo.push(() => stop());

  return {
    lineage() {
      const ids = [];
      for (let at = reaction; at && ids.length < LINEAGE; at = at.parent) ids.push(at.id);
      const waited = ids.findIndex((id) => id <= (reaction?.woken ?? 0));
      if (waited >= 0) ids.splice(waited, 0, 0);
      return ids;
    },
    replying(request) {
      replying = request;
    },
    // `fetch` passes a reply on through `queueMicrotask`, which no promise hook follows.
    replyingThisTurn(request) {
      if (turn === undefined) queueMicrotask(endTurnAfterMicrotasks);
      // With two replies in one turn, such a microtask could be either's.
      turn = (turn ?? request) === request ? request : 0;
      replying = request;
    },
  };
}

module.exports = { followPromises };
