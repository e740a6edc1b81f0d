'use strict';
// Statements by `pg` and `mysql2`. ajaxtrace masks their text, and only `--values` has a parameter read.
//
// A pool's statement begins where the program asks for it. The pool sends it later, often from
// another caller's stack, so it is handed to the connection that the pool has found.

const { MAX_TARGET, Protocol } = require('../shared/protocol.js');
const { noteValues } = require('../shared/values.js');
const { endBy, originOf } = require('./modules.js');
const { wrap } = require('./wrap.js');

/**
 * @typedef {import('./requests.js').Attempt} Attempt
 * @typedef {import('./requests.js').Requests} Requests
 * @typedef {import('./integration.js').Integration} Integration
 */

/** The masks know a text that was cut by this. */
const CUT = ' …';

/** @type {Attempt | undefined} That of the pool's method that is running. */
let asking;
/** @type {Attempt | null | undefined} That for which a pool has a connection. It is null if it began before the attach. */
let handedOver;
/** @type {WeakSet<object>} The class `Query` of each copy of pg whose client is followed. */
const pgQueries = new WeakSet();

/** @param {Requests} requests @param {string} origin @param {unknown} text */
function begin(requests, origin, text) {
  const sql = typeof text === 'string' ? text : '(prepared statement)';
  const kept = sql.length > MAX_TARGET ? sql.slice(0, MAX_TARGET - CUT.length) + CUT : sql;
  return requests.begin('', origin, kept, 'context', Protocol.SQL);
}

/**
 * Wraps a method that takes a statement first and a callback, if any, last.
 * @param {Requests} requests @param {Integration} hooks @param {object} prototype @param {string} name
 * @param {object} driver
 * @param {(self: any, statement: any) => Attempt | undefined} driver.begin
 * @param {(attempt: Attempt, result: any) => void} [driver.watch] Finds the end of one that has no callback.
 */
function followMethod(requests, hooks, prototype, name, driver) {
  const watch = hooks.guarded(driver.watch ?? (() => {}));
  const end = hooks.guarded((/** @type {Attempt} */ attempt, /** @type {unknown} */ error) => attempt.completed(Boolean(error)));
  const start = hooks.guarded(
    /** @param {unknown} self @param {any[]} args */
    (self, args) => {
      const pooled = handedOver;
      handedOver = undefined;
      const attempt = pooled === undefined ? driver.begin(self, args[0]) : pooled;
      const values = attempt && !pooled && requests.host.isValued() && [args[1], args[0]?.values].find(Array.isArray);
      if (values) noteValues(requests.host.notes, attempt.token, values);
      const at = args.findLastIndex((it) => typeof it === 'function');
      if (!attempt || at < 1) return attempt;
      const callback = args[at];
      args[at] = /** @this {object} @param {unknown[]} results */ function (...results) {
        end(attempt, results[0]);
        // A pool's own callback goes on to the next caller's work.
        return requests.callBack(pooled ? undefined : attempt, callback, this, results);
      };
      return attempt;
    },
  );

  hooks.wrap(prototype, name, (original) =>
    /** @this {unknown} @param {any[]} args */
    function query(...args) {
      const attempt = start(this, args);
      if (!attempt) return original.apply(this, args);
      const outer = asking;
      let hasThrown = true;
      asking = attempt;
      try {
        const result = original.apply(this, args);
        hasThrown = false;
        if (!args.some((it) => typeof it === 'function')) watch(attempt, result);
        return result;
      } finally {
        asking = outer;
        if (hasThrown) end(attempt, true);
      }
    });
}

/**
 * A pool calls back on the stack of whoever has freed a connection.
 * @param {Requests} requests @param {Integration} hooks @param {object} pool A prototype.
 * @param {string} name Of the method that finds a connection.
 */
function followAcquiring({ scopes }, hooks, pool, name) {
  const giver = hooks.guarded((/** @type {Function} */ callback) => (scopes.calls.mayBeGiven(callback) ? scopes.calls.mark() : undefined));
  const fail = hooks.guarded((/** @type {Attempt | undefined} */ attempt) => attempt?.completed(true));
  hooks.wrap(pool, name, (original) =>
    /** @this {unknown} @param {any[]} args */
    function acquire(...args) {
      const [attempt, callback] = [asking, args[0]];
      asking = undefined;
      if (typeof callback === 'function') {
        const mark = attempt ? undefined : giver(callback);
        args[0] = /** @this {unknown} @param {unknown[]} results */ function (...results) {
          if (results[0]) fail(attempt);
          const work = () => handingOver(results[0] ? undefined : attempt, callback, this, results);
          return attempt || !hooks.isIn ? work() : scopes.takingUp(mark, work);
        };
      }
      return original.apply(this, args);
    });
}

/** @param {typeof handedOver} attempt @param {Function} work @param {unknown} self @param {unknown[]} args */
function handingOver(attempt, work, self, args) {
  handedOver = attempt;
  try {
    return work.apply(self, args);
  } finally {
    handedOver = undefined;
  }
}

/** @param {any} statement */
const pgText = (statement) => statement?.text ?? statement?.cursor?.text ?? statement;

/** @type {import('./modules.js').Package['follow']} */
function followPgClient(requests, hooks, { exports: { prototype, Query } }) {
  pgQueries.add(Query);
  hooks.onRemoval(() => pgQueries.delete(Query));
  /** @type {WeakMap<Attempt, any>} */
  const queries = new WeakMap();
  // `query` calls this once it has queued its query, whose promise we must not handle.
  const notice = hooks.guarded((/** @type {any} */ client) => {
    if (asking && !queries.has(asking)) queries.set(asking, (client._queryQueue ?? client.queryQueue).at(-1));
  });
  hooks.wrap(prototype, '_pulseQueryQueue', (original) =>
    /** @this {unknown} @param {unknown[]} args */
    function _pulseQueryQueue(...args) {
      notice(this);
      return original.apply(this, args);
    });
  followMethod(requests, hooks, prototype, 'query', {
    begin: (client, statement) => begin(requests, originOf('postgresql', client), pgText(statement)),
    watch(attempt) {
      const query = queries.get(attempt);
      if (!query) return attempt.completed(true);
      endBy(attempt, hooks, query, { handleError: () => true, handleReadyForQuery: () => Boolean(query._canceledDueToError) });
    },
  });
}

/** @type {import('./modules.js').Package['follow']} */
function followPgPool(requests, hooks, { exports: { prototype } }) {
  followAcquiring(requests, hooks, prototype, 'connect');
  // What has waited since before the attach would pass for the work of whoever frees a connection.
  const disown = hooks.guarded((/** @type {{callback: Function}} */ waiter) => wrap(waiter, 'callback', (callback) =>
    /** @this {unknown} @param {unknown[]} results */
    function (...results) {
      return requests.scopes.takingUp(undefined, () => handingOver(null, callback, this, results));
    }));
  hooks.wrap(prototype, '_acquireClient', (original) =>
    /** @this {unknown} @param {any[]} args */
    function _acquireClient(...args) {
      disown(args[1]);
      return original.apply(this, args);
    });
  followMethod(requests, hooks, prototype, 'query', {
    begin(pool, statement) {
      // The native client, and those that other packages put in this pool, tell of no end.
      if (!pgQueries.has(pool.Client?.Query) || typeof statement === 'function') return undefined;
      return begin(requests, originOf('postgresql', pool._clients[0]), pgText(statement));
    },
  });
}

/** @type {import('./modules.js').Package['follow']} */
function followMysql(requests, hooks, { exports: { prototype } }) {
  // Later releases have moved the methods to a base class.
  if (!Object.hasOwn(prototype, 'query')) return;
  const isPool = Object.hasOwn(prototype, 'getConnection');
  if (isPool) followAcquiring(requests, hooks, prototype, 'getConnection');
  for (const name of ['query', 'execute']) {
    followMethod(requests, hooks, prototype, name, {
      begin: ({ config }, statement) => begin(requests, originOf('mysql', config.connectionConfig ?? config), statement?.sql ?? statement),
      watch: isPool ? undefined : (attempt, command) => endBy(attempt, hooks, command, command.onResult
        ? { onResult: Boolean }
        : { emit: (event) => (event === 'error' || event === 'end' ? event === 'error' : undefined) }),
    });
  }
}

/** @type {import('./modules.js').Package[]} */
const SQL_PACKAGES = [
  { name: 'pg', lost: 'its statements by pg', files: /\/pg\/lib\/client\.js$/, follow: followPgClient },
  { name: 'pg-pool', lost: 'the waits of its statements by pg', files: /\/pg-pool\/index\.js$/, follow: followPgPool },
  { name: 'mysql2', lost: 'its statements by mysql2', files: /\/mysql2\/lib\/(base\/)?(connection|pool)\.js$/, follow: followMysql },
];

module.exports = { SQL_PACKAGES };
