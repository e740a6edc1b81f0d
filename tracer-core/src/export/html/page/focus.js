// Which calls of a flow belong to one of its requests.

/** @import { Call } from './data.js' */
/** @typedef {{calls: Call[], own: Call, start: number, end: number}} Focus */

/** @param {Call} call */
export function isCallback({ parent, traits }) {
  return Boolean(parent?.traits.http?.origin && traits.isAsync && traits.process === parent.traits.process);
}

/** @param {Call[]} calls @param {Call} own @param {Call[]} timed @returns {Focus} */
function spanning(calls, own, timed) {
  // A measure may reach back over many flows.
  const measured = timed.filter((call) => call === own || (!call.traits.isContext && call.fn.kind !== 'measure'));
  const start = measured.reduce((least, call) => Math.min(least, call.start), Infinity);
  return { calls, own, start, end: measured.reduce((most, call) => Math.max(most, call.end), start + 1) };
}

/** @param {Call[]} calls @param {Call} own */
export function wholeFlow(calls, own) {
  return spanning(calls, own, calls);
}

/**
 * The request with its server's calls, its callbacks, and its callers back to any earlier request.
 * A caller that made other requests too is shown, but does not stretch the time.
 * @param {Call[]} calls @param {Call} own
 */
export function aroundRequest(calls, own) {
  const callers = new Set();
  for (let call = own; call.parent && !isCallback(call); call = call.parent) callers.add(call.parent);

  /** @type {Map<Call | undefined, 'served' | 'script'>} */
  const beneath = new Map([[own, 'served']]);
  const leadsElsewhere = new Set();
  for (const call of calls) {
    const within = beneath.get(call.parent);
    const side = call.parent === own && isCallback(call) ? 'script' : within;
    if (side === 'served' || (side && !call.traits.http)) beneath.set(call, side);
  }
  for (const call of calls.toReversed()) {
    const isOther = call.traits.http && !beneath.has(call) && !callers.has(call);
    if (isOther || leadsElsewhere.has(call)) leadsElsewhere.add(call).add(call.parent);
  }

  const isShared = (/** @type {Call} */ call) => call.traits.isContext || (call.traits.waits && leadsElsewhere.has(call));
  const beside = new Set();
  for (const call of calls) {
    const isNear = call.parent && (beside.has(call.parent) || (callers.has(call.parent) && !isShared(call.parent)));
    if (isNear && !leadsElsewhere.has(call) && !callers.has(call) && !beneath.has(call)) beside.add(call);
  }
  const shown = calls.filter((call) => callers.has(call) || beneath.has(call) || beside.has(call));
  return spanning(shown, own, shown.filter((call) => call === own || !isShared(call)));
}
