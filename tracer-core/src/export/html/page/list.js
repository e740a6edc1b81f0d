// The list of requests, or of the flows that have none, beside the chosen one.

import { el, fill, keepingEnd, onKeys } from './dom.js';
import { showInAddress } from './address.js';
import { rowsWith } from './data.js';
import { Detail, splitBar, statusOf } from './detail.js';
import { Histogram } from './histogram.js';
import { matcherOf, searchBox, textOfFunction } from './search.js';
import { Table } from './table.js';
import { count, counted, sum, time } from './words.js';

/** @import { Row, Summary } from './data.js' */
/** @import { Column } from './table.js' */
/** @import { View } from './main.js' */

/** @param {Row[]} rows @param {Row[]} all @param {string} noun */
function describeRows(rows, all, noun) {
  const totals = Float64Array.from(rows, ({ total }) => total).sort();
  const at = (/** @type {number} */ quantile) => time(totals[Math.ceil(quantile * totals.length) - 1]);
  const amount = `${rows.length < all.length ? `${count(rows.length)} of ` : ''}${counted(all.length, noun)}`;
  return rows.length ? `${amount} · median ${at(0.5)} · p99 ${at(0.99)} · slowest ${at(1)}` : amount;
}

/** Groups rows by where most of their time went, the clearest cases first. @param {Row} row */
function byLargestShare({ split }) {
  const largest = Math.max(...split);
  return split.indexOf(largest) - largest / (sum(split) + 1);
}

/** @param {string} noun @param {Summary} summary @returns {Column<Row>[]} */
function listColumns(noun, summary) {
  const client = summary.shares.indexOf('client');
  /** @type {Column<Row>[]} */
  const ofRequests = [
    { name: 'Status', width: '40px', key: (row) => row.status ?? Infinity, cell: (row) => [statusOf(row)] },
    { name: 'Client', width: '76px', isNumber: true, isOptional: true, key: (row) => row.split[client], cell: (row) => [row.split[client] ? time(row.split[client]) : '–'] },
  ];
  return [
    { name: 'Start', width: '54px', isOptional: true, key: (row) => row.start, cell: (row) => [el('span', { class: 'faint' }, `${(row.start / 1e9).toFixed(2)} s`)] },
    { name: noun === 'request' ? 'Request' : 'Flow', width: 'minmax(0, 1fr)', key: (row) => row.name, cell: (row) => [keepingEnd(row.name)] },
    ...(noun === 'request' ? ofRequests : []),
    { name: 'Total', width: '76px', isNumber: true, key: (row) => row.total, cell: (row) => [time(row.total)] },
    { name: 'Spent in', width: '52px', key: byLargestShare, cell: (row) => [splitBar(row, summary)] },
  ];
}

/** @param {Row} row @param {Summary} summary */
function textOfRow({ name, route, trigger, status, failed, origin, caller }, { functions }) {
  return [name, route, trigger, status, failed && 'failed', caller !== null && textOfFunction(functions[caller]), origin?.replace(/:\d+$/, '')].filter(Boolean).join(' ');
}

/** @param {Row[]} rows @param {'request' | 'flow'} noun @param {Summary} summary @returns {View} */
export function listView(rows, noun, summary) {
  /** `in` and `at` are functions: the one that a row must have, and the one whose line is shown. */
  let state = { route: '', in: '', at: '', whole: '' };
  /** @type {{id: string, rows?: Set<Row>}} */
  let having = { id: '' };
  let matching = rows;

  /** @param {Row} row @param {boolean} [isStep] */
  function show(row, isStep) {
    showInAddress({ [noun]: row.id, q: search.value, ...state }, isStep);
    detail.show(row, Boolean(state.whole), Number(state.at || state.in));
  }

  const detail = new Detail(summary, () => {
    state.whole = state.whole ? '' : '1';
    if (table.chosen) show(table.chosen, true);
  });
  /** @type {Table<Row>} */
  const table = new Table({
    label: `List of ${noun}s`,
    columns: listColumns(noun, summary),
    sortBy: 'Total',
    onChoose: show,
    keys: { Enter: () => /** @type {?HTMLElement} */ (detail.element.querySelector('.table'))?.focus() },
  });
  const search = searchBox(noun === 'request' ? 'Search by URL, status, trigger, caller or id  ( / )' : 'Search by name, trigger or id  ( / )', () => {
    match();
    narrow();
  });
  const toList = () => table.element.focus();
  search.addEventListener('keydown', onKeys({ ArrowDown: toList, Enter: toList }));
  const histogram = new Histogram(rows, summary, narrow);
  const filters = el('div', { class: 'filters' });
  const tally = el('div', { class: 'strip faint small', role: 'status' });

  function match() {
    const matches = search.value.trim() && matcherOf(search.value);
    const isAmong = (/** @type {Row} */ row) => (!state.route || (row.route ?? row.name) === state.route) && (!state.in || having.rows?.has(row));
    matching = rows.filter((row) => isAmong(row) && (!matches || matches(textOfRow(row, summary), [row.id, row.flow])));
  }

  /** @param {string | undefined} words @param {() => void} clear */
  const filter = (words, clear) => words && el('button', { type: 'button', class: 'clip', 'aria-pressed': true, click: () => (toList(), clear()) }, `× ${words}`);
  /** @param {'route' | 'in'} name */
  const without = (name) => () => {
    state[name] = '';
    match();
    narrow();
  };

  function refresh() {
    histogram.show(matching);
    table.show(matching.filter((row) => histogram.admits(row)));
    tally.textContent = describeRows(table.items, rows, noun);
    const within = state.in && `with ${summary.functions[Number(state.in) - 1]?.short}`;
    fill(filters, [filter(state.route, without('route')), filter(within, without('in')), filter(histogram.choice, () => histogram.choose(undefined))]);
  }

  function narrow() {
    refresh();
    if (table.items.length) table.choose(table.chosen && table.items.includes(table.chosen) ? table.chosen : table.items[0]);
    else detail.say(`No ${noun} matches.`);
  }

  refresh();
  const side = el('section', { class: 'pane side' }, el('div', { class: 'strip' }, search), filters, histogram.element, tally, table.element);
  return {
    element: el('div', { class: 'view' }, side, detail.element),
    async open(id, asked) {
      const given = (/** @type {string} */ name) => asked.get(name) ?? '';
      if (given('in') && given('in') !== having.id) having = { id: given('in'), rows: await rowsWith(rows, Number(given('in'))) };
      toList();
      // The tab's own link leads to what it showed last.
      if (id || asked.size > 1) {
        const filtered = [search.value, state.route, state.in].join();
        [search.value, state] = [given('q'), { route: given('route'), in: given('in'), at: given('at'), whole: given('whole') }];
        if (filtered !== [search.value, state.route, state.in].join()) (match(), refresh());
      }
      const row = id ? rows.find((other) => String(other.id) === id) : asked.size > 1 ? table.items[0] : (table.chosen ?? table.items[0]);
      if (!row) return detail.say(id ? `This report has no ${noun} ${id}.` : `No ${noun} matches.`);
      if (!table.items.includes(row)) {
        [search.value, state.route, state.in, matching, table.chosen] = ['', '', '', rows, row];
        histogram.choose(undefined);
      }
      table.choose(row);
    },
  };
}
