// The lines of a call tree. `view/fold.rs` has decided which calls share a line and which lines are
// minor. A page shows only the calls around one request, so the sums are made here.

import { isCallback } from './focus.js';
import { counted } from './words.js';

/** @import { Call } from './data.js' */
/** @import { Focus } from './focus.js' */

/**
 * @typedef {object} Line Calls of one function beneath one line, or else an aside.
 * @property {Call[]} calls
 * @property {string} [aside]
 * @property {Line | undefined} parent
 * @property {Line[]} children
 * @property {number} depth
 * @property {number} count
 * @property {number} inclusive
 * @property {number} exclusive
 * @property {Line} [minor] The aside that holds its minor children.
 * @property {number} whole What its time is a share of: the flow's, or that for which a server held its request.
 * @property {number} reach The largest such share of any line from here down.
 * @property {string} share
 * @property {boolean} isOpen
 */

/** A line starts open if one beneath it has this much of the time. */
const NOTABLE = 0.05;
const DEEPEST_OPEN = 40;
/** Lines of these kinds start in sight, however short they are. */
const NEWS = new Set(['sql', 'db', 'wait']);

/** @param {Line | undefined} parent @param {Partial<Line>} [fields] @returns {Line} */
function addLine(parent, fields) {
  const line = { calls: [], parent, children: [], depth: 0, count: 0, inclusive: 0, exclusive: 0, whole: parent?.whole ?? 1, reach: 0, share: 'server', isOpen: false, ...fields };
  parent?.children.push(line);
  return line;
}

/** In the order of the screen. @param {Line} from @param {(line: Line) => boolean} [enters] */
export function walkLines(from, enters = () => true) {
  const lines = [];
  for (let stack = [from], line = stack.pop(); line; line = stack.pop()) {
    lines.push(line);
    for (const child of enters(line) ? line.children.toReversed() : []) stack.push(child);
  }
  return lines;
}

/** @param {Focus} focus */
export function linesOf({ calls, own, start, end }) {
  const root = addLine(undefined, { isOpen: true, whole: end - start });
  /** @type {Map<number | undefined, Line>} */
  const known = new Map();
  for (const call of calls) {
    const above = known.get(call.parent?.line) ?? root;
    const parent = call.traits.isMinor && above !== root ? (above.minor ??= addLine(above)) : above;
    const line = known.get(call.line) ?? addLine(parent, { share: call.traits.share, whole: (!isCallback(call) && call.parent?.traits.http?.server) || above.whole });
    known.set(call.line, line);
    line.calls.push(call);
    line.exclusive += call.exclusive;
    for (const sum of parent === above ? [line] : [line, parent]) {
      sum.count += call.count;
      sum.inclusive += call.end - call.start;
    }
    if (call.traits.http && (call === own || !call.traits.isMinor)) line.reach = Infinity;
    else if (NEWS.has(call.fn.kind) || call.traits.exception) line.reach ||= call.traits.isMinor ? 0 : NOTABLE;
  }
  for (const line of walkLines(root).reverse()) {
    const { children, minor, calls: [first] } = line;
    line.isOpen ||= line.reach === Infinity || children.some(({ reach }) => reach >= NOTABLE);
    line.reach = children.reduce((most, { reach }) => Math.max(most, reach), Math.max(line.reach, line.inclusive / line.whole));
    const untraced = first?.traits.http?.untraced;
    line.children = children.filter((child) => child !== minor).sort((a, b) => a.calls[0].start - b.calls[0].start);
    const callbacks = line.children.filter(({ calls }) => untraced && isCallback(calls[0]));
    if (untraced) line.children = line.children.filter((child) => !callbacks.includes(child));
    if (untraced) addLine(line, { aside: 'Container and other untraced code', inclusive: untraced, exclusive: untraced });
    line.children.push(...callbacks);
    // Static assets are minor however long they take.
    const noun = minor?.children.some(({ calls }) => calls[0].traits.http) ? 'minor call' : 'short call';
    if (minor) line.children.push(Object.assign(minor, { aside: counted(minor.count, noun) }));
  }
  for (const line of walkLines(root)) {
    line.depth = line.parent ? line.parent.depth + 1 : 0;
    line.isOpen &&= line.depth < DEEPEST_OPEN || line.reach === Infinity;
  }
  return { root, known };
}
