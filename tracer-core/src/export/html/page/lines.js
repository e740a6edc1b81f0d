// Folds calls into the lines of a tree, as the terminal does.

import { count } from './words.js';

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
 * @property {number} reach The longest time of any line from here down.
 * @property {boolean} isOpen
 */

/** A line with less of the time is not shown at first, if it has this many such siblings. */
const MINOR = 0.01;
const FEWEST_MINOR = 3;
const DEEPEST_OPEN = 40;

/** @param {Line | undefined} parent @param {Partial<Line>} [fields] @returns {Line} */
function addLine(parent, fields) {
  const line = { calls: [], parent, children: [], depth: 0, count: 0, inclusive: 0, exclusive: 0, reach: 0, isOpen: false, ...fields };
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

/** @param {Line} line @param {number} whole */
function addAsides(line, whole) {
  const request = line.calls[0]?.traits.http;
  const nested = line.children.filter(({ calls }) => !calls[0].traits.isAsync);
  const untraced = nested.reduce((left, { inclusive }) => left - inclusive, request?.link ? (request.server ?? 0) : 0);
  // The servlet and the callback are what a request is read for.
  const isMinor = (/** @type {Line} */ child) => child.reach < MINOR * whole && (!request || child.calls[0].fn.kind === 'syscall');
  const minor = line.parent ? line.children.filter(isMinor) : [];
  if (minor.length >= FEWEST_MINOR) line.children = line.children.filter((child) => !isMinor(child));
  if (untraced > MINOR * whole) addLine(line, { aside: 'Container and other untraced code', inclusive: untraced, exclusive: untraced });
  if (minor.length < FEWEST_MINOR) return;
  const more = addLine(line, { children: minor });
  for (const child of minor) {
    child.parent = more;
    more.count += child.count;
    more.inclusive += child.inclusive;
  }
  more.aside = `${count(more.count)} short calls`;
}

/** @param {Focus} focus */
export function foldLines({ calls, start, end }) {
  const root = addLine(undefined, { isOpen: true });
  /** @type {Map<Call | undefined, Line>} */
  const lineOf = new Map();
  /** @type {Map<Line, Map<unknown, Line>>} */
  const known = new Map();
  for (const call of calls) {
    const parent = lineOf.get(call.parent) ?? root;
    const siblings = known.get(parent) ?? new Map();
    const key = call.traits.http ?? `${call.fn.id} ${call.traits.isAsync} ${call.traits.subject}`;
    const line = siblings.get(key) ?? addLine(parent);
    known.set(parent, siblings.set(key, line));
    lineOf.set(call, line);
    line.calls.push(call);
    line.count += call.count;
    line.inclusive += call.end - call.start;
    line.exclusive += call.exclusive;
  }
  for (const line of walkLines(root).reverse()) {
    const own = line.calls[0]?.traits.http ? Infinity : line.inclusive;
    line.reach = line.children.reduce((most, { reach }) => Math.max(most, reach), own);
    line.isOpen ||= own === Infinity || line.children.some(({ reach }) => reach >= MINOR * (end - start));
    line.children.sort((a, b) => a.calls[0].start - b.calls[0].start);
    addAsides(line, end - start);
  }
  for (const line of walkLines(root)) {
    line.depth = line.parent ? line.parent.depth + 1 : 0;
    line.isOpen &&= line.depth < DEEPEST_OPEN || line.reach === Infinity;
  }
  return { root, lineOf };
}
