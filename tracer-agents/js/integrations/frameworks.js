'use strict';
// Express, Fastify, NestJS and Next.js call the application after they have waited. Where they pass
// the request on, that says whose the call is. Elsewhere a trusted scope does.

const { createHook, executionAsyncResource } = require('node:async_hooks');
const { Stamped } = require('../shared/stamped.js');
const { IS_NODE } = require('./requests.js');

/**
 * @typedef {import('./requests.js').Requests} Requests
 * @typedef {import('./modules.js').Package} Package
 * @typedef {import('./scopes.js').Scope} Scope
 * @typedef {import('./integration.js').Integration} Hooks
 */

const { apply } = Reflect;
const FASTIFY_HOOKS = ['onRequest', 'preParsing', 'preValidation', 'preHandler', 'preSerialization', 'onSend', 'onError'];
/** @type {Record<number, number>} By major release. Before these, a stack overflow in an async hook kills Node. */
const SAFE_HOOKS_FROM = { 20: 20, 22: 22, 24: 13, 25: 3 };
/** @type {Set<unknown>} Next.js shows these for a page that has failed or is not there. */
const STAND_IN_PAGES = new Set(['/_error', '/_not-found', '/404', '/500']);
/** Each calls back once, for whoever made it. */
const ONE_SHOT = new Set(['Timeout', 'Immediate', 'TickObject', 'Microtask', 'FSREQCALLBACK']);

/**
 * Has a function run for the request that it is given, after any look at the call.
 * @param {Requests} requests @param {(args: any[]) => unknown} find @param {(self: any, args: any[]) => void} [look]
 * @returns {(original: Function) => Function}
 */
const forRequest = (requests, find, look) => (original) =>
  /** @this {unknown} @param {unknown[]} args */
  function (...args) {
    look?.(this, args);
    return requests.workFor(find(args), original, this, args);
  };

/** For a handler of errors, which gets one first. @param {Requests} requests @param {Hooks} hooks @param {(args: any[]) => unknown} find */
const forFailure = (requests, hooks, find) => forRequest(requests, find, hooks.guarded((_, args) => requests.failed(find(args), args[0])));

/** @param {Requests} requests @returns {(original: Function) => Function} */
const trusted = (requests) => (original) =>
  /** @this {unknown} @param {unknown[]} args */
  function (...args) {
    if (requests.scopes.calls.isBlind()) requests.mentionBlindness();
    return requests.scopes.trusting(() => apply(original, this, args));
  };

/** @type {Package['follow']} */
function followExpress(requests, hooks, { exports: { prototype } }) {
  const [onRequest, onError] = 'handleRequest' in prototype ? ['handleRequest', 'handleError'] : ['handle_request', 'handle_error'];
  const routed = hooks.guarded((/** @type {any} */ layer, /** @type {any[]} */ args) => requests.routed(args[0], layer.route?.path));
  hooks.wrap(prototype, onRequest, forRequest(requests, (args) => args[0], routed));
  hooks.wrap(prototype, onError, forFailure(requests, hooks, (args) => args[1]));
}

/** A route's hooks and handler are in sight only as its router finds it. @type {Package['follow']} */
function followFastify(requests, hooks, { exports: { prototype } }) {
  /** @type {WeakSet<object>} */
  const seen = new WeakSet();
  const wrapper = forRequest(requests, (args) => args[0]?.raw);
  const found = hooks.guarded((/** @type {any} */ route) => {
    // Others use this router too.
    if (typeof route?.handler !== 'function' || !('preSerialization' in route) || seen.has(route)) return;
    seen.add(route);
    const routed = hooks.guarded((/** @type {unknown} */ _, /** @type {any[]} */ args) => requests.routed(args[0]?.raw, route.config?.url));
    hooks.wrap(route, 'handler', forRequest(requests, (args) => args[0]?.raw, routed));
    const { errorHandler } = route;
    if (typeof errorHandler?.func === 'function' && !seen.has(errorHandler)) {
      seen.add(errorHandler);
      hooks.wrap(errorHandler, 'func', forFailure(requests, hooks, (args) => args[1]?.raw));
    }
    for (const list of FASTIFY_HOOKS.map((name) => route[name] ?? []).filter((it) => !seen.has(it))) {
      seen.add(list);
      for (const index of Object.keys(list)) hooks.wrap(list, index, wrapper);
    }
  });
  hooks.wrap(prototype, 'find', (original) =>
    /** @this {unknown} @param {unknown[]} args */
    function find(...args) {
      const handle = apply(original, this, args);
      found(handle?.store);
      return handle;
    });
}

/** @param {any} args What NestJS was called with, by Express or by Fastify. */
const nestRequest = (args) => args?.[0]?.raw ?? args?.[0];

/**
 * @param {Requests} requests @param {any} steps Guards or interceptors. @param {string} name @param {unknown} request
 * @returns Stand-ins for them, which run for the request.
 */
function standIns(requests, steps, name, request) {
  const standIn = (/** @type {any} */ step) => ({ [name]: (/** @type {unknown[]} */ ...args) => requests.workFor(request, step[name], step, args) });
  return Array.isArray(steps) ? steps.map(standIn) : steps;
}

/** @type {Package['follow']} */
function followNestGuards(requests, hooks, { exports: { GuardsConsumer } }) {
  hooks.wrap(GuardsConsumer.prototype, 'tryActivate', (original) =>
    /** @this {unknown} @param {any[]} args */
    function tryActivate(...args) {
      if (args[4] === 'http') args[0] = standIns(requests, args[0], 'canActivate', nestRequest(args[1]));
      return apply(original, this, args);
    });
}

/** @type {Package['follow']} */
function followNestHandlers(requests, hooks, { exports: { InterceptorsConsumer } }) {
  hooks.wrap(InterceptorsConsumer.prototype, 'intercept', (original) =>
    /** @this {unknown} @param {any[]} args */
    function intercept(...args) {
      if (args[5] === 'http') {
        const request = nestRequest(args[1]);
        args[0] = standIns(requests, args[0], 'intercept', request);
        // This awaits the pipes, and then calls the controller.
        args[4] = forRequest(requests, () => request)(trusted(requests)(args[4]));
      }
      return apply(original, this, args);
    });
}

/** @type {Package['follow']} */
function followNestFilters(requests, hooks, { exports: { ExceptionsHandler } }) {
  hooks.wrap(ExceptionsHandler.prototype, 'next', forFailure(requests, hooks, (args) => nestRequest(args[1]?.args)));
}

/**
 * React renders in microtasks and timers, by functions that it took before we came.
 * @param {import('./scopes.js').Scopes} scopes
 */
function inheritInTimers(scopes) {
  let entered = 0;
  class Stamp extends Stamped {
    /** @type {Scope | undefined} */
    #scope;

    /** @param {number} _ @param {string} type @param {number} __ @param {object} resource */
    static init(_, type, __, resource) {
      const scope = type !== 'PROMISE' && ONE_SHOT.has(type) && scopes.inherited();
      if (scope && scope.isTrusted && !(#scope in resource)) new Stamp(resource).#scope = scope;
    }

    /** @param {number} id */
    static before(id) {
      const resource = executionAsyncResource();
      if (!(#scope in resource) || Reflect.get(resource, '_repeat')) return;
      scopes.enter(resource.#scope);
      resource.#scope = undefined;
      entered = id;
    }

    /** @param {number} id */
    static after(id) {
      if (id === entered) scopes.enter(undefined);
    }
  }
  const { init, before, after } = Stamp;
  return createHook({ init, before, after }).enable();
}

/** @param {Requests} requests @param {any} request @param {unknown} page */
function routeInNext(requests, request, page) {
  if (!STAND_IN_PAGES.has(page)) requests.routed(request?.originalRequest ?? request, page);
}

/** @type {Package['follow']} */
function followNextServer(requests, hooks, { exports: { default: { prototype } } }) {
  const [major, minor] = process.versions.node.split('.').map(Number);
  if (IS_NODE && (major > 25 || minor >= SAFE_HOOKS_FROM[major])) {
    const timers = inheritInTimers(requests.scopes);
    hooks.onRemoval(() => timers.disable());
  } else {
    const reason = 'following its timers could make a stack overflow fatal in this runtime; use Node 20.20, 22.22, 24.13 or later';
    requests.host.skip('unsupported', 'the requests of some calls that Next.js makes', reason);
  }
  hooks.wrap(prototype, 'handleRequestImpl', (original) => forRequest(requests, (args) => args[0]?.originalRequest)(trusted(requests)(original)));
  const routed = hooks.guarded((/** @type {any} */ context) => routeInNext(requests, context?.req, context?.pathname));
  hooks.wrap(prototype, 'renderToResponseWithComponents', (original) =>
    /** @this {unknown} @param {unknown[]} args */
    function (...args) {
      routed(args[0]);
      return apply(original, this, args);
    });
}

/** Next.js goes through this for each of its steps, also when a custom `Document` has called it. @type {Package['follow']} */
function followNextSteps(requests, hooks, { exports: { getTracer } }) {
  hooks.wrap(Object.getPrototypeOf(getTracer()), 'trace', trusted(requests));
}

/** @type {WeakSet<object>} */
const fetches = new WeakSet();

/** A page's bundle has some of Next.js in it, which is traced, and calls these. @type {Package['follow']} */
function followNextRoutes(requests, hooks, { exports }) {
  // Next.js puts in a `fetch` that first awaits its cache.
  const followFetch = hooks.guarded(() => {
    const { fetch } = globalThis;
    if (!Reflect.get(fetch, '__nextPatched') || fetches.has(fetch)) return;
    hooks.wrap(globalThis, 'fetch', (original) => Object.assign(trusted(requests)(original), original));
    fetches.add(globalThis.fetch);
  });
  const routed = hooks.guarded((/** @type {any} */ module, /** @type {any} */ request) => routeInNext(requests, request, module.definition?.pathname));
  /** @param {Function} original */
  const step = (original) => trusted(requests)(
    /** @this {unknown} @param {unknown[]} args */
    function (...args) {
      followFetch();
      routed(this, args[0]);
      return apply(original, this, args);
    },
  );
  for (const name of Object.keys(exports).filter((it) => it.endsWith('RouteModule'))) {
    const { prototype } = exports[name];
    ['handleResponse', 'render', 'handle'].filter((it) => it in prototype).forEach((it) => hooks.wrap(prototype, it, step));
  }
}

/** @param {string} name @param {RegExp} files @param {Package['follow']} follow @returns {Package} */
const framework = (name, files, follow) => ({ name, lost: `the requests of some calls that ${name} makes`, files, follow });

const FRAMEWORKS = [
  framework('Express', /\/node_modules\/(express\/lib\/router|router\/lib)\/layer\.js$/, followExpress),
  framework('Fastify', /\/find-my-way\/index\.js$/, followFastify),
  framework('NestJS', /\/@nestjs\/core\/guards\/guards-consumer\.js$/, followNestGuards),
  framework('NestJS', /\/@nestjs\/core\/interceptors\/interceptors-consumer\.js$/, followNestHandlers),
  framework('NestJS', /\/@nestjs\/core\/exceptions\/exceptions-handler\.js$/, followNestFilters),
  framework('Next.js', /\/next\/dist\/server\/base-server\.js$/, followNextServer),
  framework('Next.js', /\/next\/dist\/server\/lib\/trace\/tracer\.js$/, followNextSteps),
  framework('Next.js', /\/next\/dist\/compiled\/next-server\/(app|pages)[\w-]*\.runtime\.\w+\.js$/, followNextRoutes),
];

module.exports = { FRAMEWORKS };
