// The totals of each function, beside the callers and callees of the chosen one.

import { el, facts, fill, note, onKeys, swatch, timeBar } from './dom.js';
import { addressOf, showInAddress } from './address.js';
import { matcherOf, searchBox, textOfFunction } from './search.js';
import { Table } from './table.js';
import { count, shareOfKind, time } from './words.js';

/** @import { Edge, Fn, Summary } from './data.js' */
/** @import { Column } from './table.js' */
/** @import { View } from './main.js' */

/** @param {string} label @param {Edge[]} edges @param {(edge: Edge) => Fn | undefined} other @param {boolean} isProfile */
function neighbours(label, edges, other, isProfile) {
  /** @param {Edge} edge */
  function name(edge) {
    const fn = other(edge);
    if (!fn) return [el('span', { class: 'faint' }, `The root of a ${isProfile ? 'stack' : 'flow'}`)];
    const link = el('a', { href: `#function=${fn.id}`, tabindex: -1, title: fn.name }, fn.short);
    return [swatch(shareOfKind(fn)), link, note(fn.location), note(edge.isAsync && 'async')];
  }
  /** @type {Table<Edge>} */
  const table = new Table({
    label,
    empty: isProfile ? 'None was sampled.' : 'None was traced.',
    sortBy: 'Inclusive',
    columns: [
      { name: label, width: 'minmax(0, 1fr)', key: (edge) => other(edge)?.short ?? '', cell: name },
      { name: isProfile ? 'Samples' : 'Calls', width: '80px', isNumber: true, key: (edge) => edge.calls, cell: (edge) => [count(edge.calls)] },
      { name: 'Inclusive', width: '84px', isNumber: true, key: (edge) => edge.inclusive, cell: (edge) => [time(edge.inclusive, edge.isEstimate)] },
    ],
    keys: { Enter: (edge) => other(edge) && (location.hash = `#function=${other(edge)?.id}`) },
  });
  table.show(edges);
  return table.element;
}

/** @param {Fn} fn @param {Summary} summary */
function describeFunction(fn, { functions, edges, isProfile, counts }) {
  const index = fn.id - 1;
  const link = (/** @type {string} */ noun, /** @type {string} */ words) => !isProfile && el('a', { href: addressOf({ [noun]: '', in: fn.id }) }, words);
  return [
    el('div', { class: 'strip' }, el('h1', {}, fn.name)),
    facts([
      ['Kind', fn.kind],
      [isProfile ? 'Samples' : 'Calls', fn.at_least ? `${count(fn.calls)} or more: it was handed back to the compiler` : count(fn.calls)],
      ['Muted', fn.muted_calls > 0 && count(fn.muted_calls)],
      ['Inclusive', time(fn.inclusive_ns, fn.muted_calls > 0)],
      ['Exclusive', time(fn.exclusive_ns, fn.exclusive_estimated || fn.muted_calls > 0)],
      ['On a CPU', fn.cpu_ns !== undefined && time(fn.cpu_ns)],
      ['Waiting for a CPU', fn.cpu_wait_ns !== undefined && time(fn.cpu_wait_ns)],
      ['Accuracy', fn.too_short && 'Too short to be timed well'],
      ['Recursion', !isProfile && fn.mean_ns * fn.calls > 1.01 * fn.inclusive_ns && 'The mean is of all its calls. Inclusive leaves out those that began within another.'],
      ['Signature', fn.signature],
      ['Source', fn.file && `${fn.file}${fn.line ? `:${fn.line}` : ''}`],
    ]),
    el('div', { class: 'strip' }, counts.requests > 0 && link('request', 'The requests in which it ran'), link('flow', 'The other flows in which it ran')),
    neighbours('Callers', edges.filter(({ callee }) => callee === index), ({ caller }) => functions[caller ?? -1], isProfile),
    neighbours('Callees', edges.filter(({ caller }) => caller === index), ({ callee }) => functions[callee], isProfile),
  ];
}

/**
 * @param {string} name @param {(fn: Fn) => ?number} figure @param {(fn: Fn) => boolean | undefined} isEstimate
 * @returns {Column<Fn>}
 */
function timeColumn(name, figure, isEstimate = (fn) => fn.muted_calls > 0) {
  const cell = (/** @type {Fn} */ fn) => [figure(fn) === null ? '–' : time(figure(fn) ?? 0, isEstimate(fn))];
  return { name, width: '76px', isNumber: true, isOptional: !name.endsWith('clusive'), key: (fn) => figure(fn) ?? -1, cell };
}

/** @param {Summary} summary @returns {View} */
export function functionsView(summary) {
  const callers = new Set(summary.edges.map(({ caller }) => caller));
  const all = summary.functions.filter((fn) => fn.calls > 0 || callers.has(fn.id - 1));
  const most = all.reduce((nanos, fn) => Math.max(nanos, fn.exclusive_ns), 1);
  const detail = el('section', { class: 'pane', 'aria-label': 'Details' });
  const label = (/** @type {Fn} */ fn) => [swatch(shareOfKind(fn)), el('span', { title: fn.name + (fn.signature ?? '') }, fn.short), note(fn.location)];
  /** @type {Table<Fn>} */
  const table = new Table({
    label: 'Functions',
    sortBy: 'Exclusive',
    columns: [
      { name: 'Function', width: 'minmax(0, 1fr)', key: (fn) => fn.short, cell: label },
      { name: summary.isProfile ? 'Samples' : 'Calls', width: '80px', isNumber: true, key: (fn) => fn.calls, cell: (fn) => [count(fn.calls) + (fn.at_least ? '+' : '')] },
      timeColumn('Exclusive', (fn) => fn.exclusive_ns, (fn) => fn.exclusive_estimated || fn.muted_calls > 0),
      { name: '', width: '56px', isOptional: true, cell: (fn) => [timeBar(shareOfKind(fn), fn.exclusive_ns, 0, most)] },
      timeColumn('Inclusive', (fn) => fn.inclusive_ns),
      ...(summary.isProfile ? [] : [timeColumn('Mean', (fn) => fn.mean_ns), timeColumn('p99', (fn) => fn.p99_ns, () => false)]),
    ],
    onChoose(fn, isStep) {
      showInAddress({ function: fn.id, q: search.value }, isStep);
      fill(detail, describeFunction(fn, summary));
    },
  });
  table.show(all);
  function match() {
    const matches = matcherOf(search.value);
    table.show(all.filter((fn) => matches(textOfFunction(fn), [fn.id])));
  }
  const search = searchBox('Search by name, URL, file, kind or id  ( / )', () => {
    match();
    table.choose(table.chosen && table.items.includes(table.chosen) ? table.chosen : table.items[0]);
  });
  const toTable = () => table.element.focus();
  search.addEventListener('keydown', onKeys({ ArrowDown: toTable, Enter: toTable }));
  return {
    element: el('div', { class: 'view' }, el('section', { class: 'pane wide' }, el('div', { class: 'strip' }, search), table.element), detail),
    open(id, asked) {
      if (id) search.value = asked.get('q') ?? '';
      match();
      const fn = id ? summary.functions[Number(id) - 1] : (table.chosen ?? table.items[0]);
      if (!fn) return fill(detail, [el('p', { class: 'empty' }, 'This report has no such function.')]);
      if (!table.items.includes(fn)) {
        search.value = '';
        table.show(all);
      }
      table.choose(fn);
      toTable();
    },
  };
}
