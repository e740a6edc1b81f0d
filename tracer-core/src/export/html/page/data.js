// Unpacks the blocks of data in the page, each when it is first needed. Times are in nanoseconds.

import { printable } from './words.js';

/**
 * @typedef {object} Fn A row of the JSON export's `functions`, whose index is its `id` less one.
 * @property {number} id
 * @property {string} kind
 * @property {string} name
 * @property {string} short
 * @property {string} [signature]
 * @property {?string} file
 * @property {?number} line
 * @property {?string} location
 * @property {Cell[]} label
 * @property {number} calls
 * @property {number} muted_calls
 * @property {true} [exclusive_estimated]
 * @property {number} inclusive_ns
 * @property {number} exclusive_ns
 * @property {number} mean_ns
 * @property {?number} p99_ns
 * @property {number} [cpu_ns]
 * @property {number} [cpu_wait_ns]
 * @property {boolean} [too_short]
 * @property {boolean} [at_least]
 *
 * @typedef {{caller: ?number, callee: number, calls: number, inclusive: number, isAsync: boolean, isEstimate: boolean}} Edge
 * @typedef {{id: number, host: string, pid: number, name: string, runtime: string, role: string, version: string, probe_cost_ns: number, selected: ?string}} Process
 *
 * @typedef {{isFailure: boolean, head: string, cells: Cell[], advice: string, flow: number, request: ?number, function: ?number}} Finding
 * @typedef {Record<string, number>} Split Its keys are the shares', with `_ns`.
 * @typedef {{flow: number, start_ns: number, trigger: string, element: ?string, handler: ?string, total_ns: number, split: Split, requests: number, queries: number}} Action
 * @typedef {{route: string, count: number, total_ns: number, p50_ns: number, p99_ns: number, errors: number, queries: ?number, split: Split}} Route
 *
 * @typedef {object} Summary
 * @property {Finding[]} findings
 * @property {?string} caveat
 * @property {Action[]} actions
 * @property {Route[]} routes
 * @property {[linked: number, served: number, cached: number, sent: number]} requests
 * @property {string} title
 * @property {boolean} isFiltered
 * @property {boolean} isProfile Its calls are then samples: those in or beneath a function, or that passed an edge.
 * @property {number} samples
 * @property {string} creator
 * @property {string} started
 * @property {number} duration
 * @property {{flows: number, calls: number, requests: number, linked_requests: number}} counts
 * @property {number} probeCost
 * @property {string[]} shares
 * @property {Process[]} processes
 * @property {string[]} clocks
 * @property {string[]} warnings
 * @property {{name: string, reason: string}[]} skipped
 * @property {Fn[]} functions
 * @property {Edge[]} edges
 *
 * @typedef {object} Row A request, or a flow that has none.
 * @property {number} id
 * @property {number} flow
 * @property {string} name
 * @property {?string} origin
 * @property {string} [route]
 * @property {string} [trigger]
 * @property {number} process
 * @property {?number} status
 * @property {boolean} failed
 * @property {?number} caller
 * @property {number} start
 * @property {number} total
 * @property {number[]} split In the order of the summary's shares.
 * @property {[block: number, first: number, calls: number, own: number]} place
 *
 * @typedef {{text: string, meaning: 'number' | 'word' | 'name' | 'location' | 'text' | 'prose'}} Cell
 * @typedef {{id: number, origin: ?string, link: ?string, trace: ?string, server: ?number, untraced: ?number, untilServer: ?number}} Http
 *
 * @typedef {object} Traits
 * @property {number} process
 * @property {number} tid
 * @property {string} share
 * @property {boolean} isAsync
 * @property {boolean} isMuted
 * @property {boolean} isExclusiveEstimated
 * @property {boolean} isContext
 * @property {boolean} waits
 * @property {boolean} isMinor
 * @property {?string} remark
 * @property {?string} exception
 * @property {?string} values
 * @property {?string} trigger
 * @property {?Cell[]} label
 * @property {?Http} http
 *
 * @typedef {Record<'function' | 'parent' | 'gap' | 'inclusive' | 'rest' | 'count' | 'line' | 'like', number[]> & {traits: Traits[]}} Block
 *
 * @typedef {object} Call
 * @property {Fn} fn
 * @property {Traits} traits
 * @property {Call | undefined} parent
 * @property {number} start
 * @property {number} end
 * @property {number} exclusive
 * @property {number} count
 * @property {number} line The calls of a flow that are folded together have the same.
 * @property {Cell[]} label Its name, and then its location or its outcome.
 *
 * @typedef {[parent: ?number, fn: number, calls: number, exclusive: number, untraced: number]} Path
 */

/** @param {string} kind */
function blocksOf(kind) {
  return [...document.querySelectorAll(`script[data-kind="${kind}"]`)];
}

/** @param {Element} block */
async function unpack(block) {
  const text = atob(block.textContent ?? '');
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('gzip'))).json();
}

/** Spells out the control characters of its strings. @template {object} T @param {T} record */
function withPrintableText(record, isDeep = true) {
  const fields = /** @type {Record<string, unknown>} */ (record);
  for (const name in fields) {
    const value = fields[name];
    if (typeof value === 'string') fields[name] = printable(value);
    else if (isDeep && typeof value === 'object' && value) withPrintableText(value);
  }
  return record;
}

/** @returns {Promise<Summary>} */
export async function loadSummary() {
  const summary = await unpack(blocksOf('summary')[0]);
  // The page lays out the lines of a warning itself.
  return { ...withPrintableText({ ...summary, warnings: [] }), warnings: summary.warnings };
}

/** @type {Record<string, Promise<Row[]>>} */
const loadedRows = {};

/** @param {'request' | 'flow'} noun */
export function loadRows(noun) {
  return (loadedRows[noun] ??= Promise.all(blocksOf(`${noun}s`).map(unpack)).then((all) => all.flat().map((row) => withPrintableText(row, false))));
}

/**
 * The rows in which a function ran: beneath the request, or in its flow and beneath none.
 * @param {Row[]} rows In the order of their blocks. @param {number} id
 */
export async function rowsWith(rows, id) {
  /** @type {Set<Row>} */
  const found = new Set();
  for (const [number, own] of Map.groupBy(rows, ({ place }) => place[0])) {
    /** @type {Block} */
    const block = await unpack(blocksOf('calls')[number]);
    /** The nearest request, or else the negative of a root's place. */
    const owners = new Int32Array(block.function.length);
    const has = new Set();
    block.function.forEach((fn, at) => {
      owners[at] = block.traits[block.like[at]].http ? at : block.parent[at] ? owners[at - block.parent[at]] : ~at;
      if (fn === id - 1) has.add(owners[at]);
    });
    for (const row of own) {
      const [, first, length, index] = row.place;
      if (has.has(first + index) || owners.subarray(first, first + length).some((it) => it < 0 && has.has(it))) found.add(row);
    }
  }
  return found;
}

/** @returns {Promise<Path[]>} */
export function loadPaths() {
  return unpack(blocksOf('paths')[0]);
}

/** @type {{number: number, block: Promise<Block>} | undefined} */
let lastBlock;

/**
 * The calls of a row's flow, each after its parent.
 * @param {Row} row @param {Summary} summary
 */
export async function loadCalls({ place: [number, first, length] }, summary) {
  if (lastBlock?.number !== number) {
    const block = unpack(blocksOf('calls')[number]).then((/** @type {Block} */ unpacked) => {
      withPrintableText(unpacked.traits);
      return unpacked;
    });
    lastBlock = { number, block };
  }
  const block = await lastBlock.block;
  /** @type {Call[]} */
  const calls = [];
  const [cursors, inChildren] = [new Float64Array(length), new Float64Array(length)];
  for (let index = 0, at = first, lines = 0; index < length; index++, at++) {
    const parent = block.parent[at] ? index - block.parent[at] : -1;
    const traits = block.traits[block.like[at]];
    const start = (cursors[parent] ?? 0) + block.gap[at];
    const end = start + block.inclusive[at];
    cursors[index] = start;
    if (parent >= 0) {
      cursors[parent] = end;
      if (!traits.isAsync) inChildren[parent] += end - start;
    }
    const fn = summary.functions[block.function[at]];
    const [line, label] = [block.line[at] || ++lines, traits.label ?? fn.label];
    calls.push({ fn, traits, parent: calls[parent], start, end, exclusive: block.rest[at], count: block.count[at], line, label });
  }
  calls.forEach((call, index) => (call.exclusive += Math.max(0, call.end - call.start - inChildren[index])));
  return calls;
}

/** What tells apart the functions that have no name, where only a name fits. @param {Fn} fn */
export function placeIfNameless({ short, location }) {
  return short.startsWith('(') && location ? ` ${location}` : '';
}
