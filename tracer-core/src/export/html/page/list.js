// The list of requests, or of the flows that have none, beside the chosen one.

import { el, onKeys, searchBox, showInAddress } from './dom.js';
import { Detail, splitBar, statusOf } from './detail.js';
import { Histogram } from './histogram.js';
import { Table } from './table.js';
import { count, counted, shareName, sum, time } from './words.js';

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
    { name: 'Status', width: '46px', key: (row) => row.status ?? Infinity, cell: (row) => [statusOf(row)] },
    { name: shareName('client', summary), width: '76px', isNumber: true, key: (row) => row.split[client], cell: (row) => [row.split[client] ? time(row.split[client]) : '–'] },
  ];
  return [
    { name: 'Start', width: '54px', key: (row) => row.start, cell: (row) => [el('span', { class: 'faint' }, `${(row.start / 1e9).toFixed(2)} s`)] },
    { name: noun === 'request' ? 'Request' : 'Flow', width: 'minmax(0, 1fr)', key: (row) => row.name, cell: (row) => [el('span', { title: row.name }, row.name)] },
    ...(noun === 'request' ? ofRequests : []),
    { name: 'Total', width: '76px', isNumber: true, key: (row) => row.total, cell: (row) => [time(row.total)] },
    { name: 'Spent in', width: '64px', key: byLargestShare, cell: (row) => [splitBar(row, summary)] },
  ];
}

/** @param {Row[]} rows @param {'request' | 'flow'} noun @param {Summary} summary @returns {View} */
export function listView(rows, noun, summary) {
  const detail = new Detail(summary);
  const table = new Table({
    label: `List of ${noun}s`,
    columns: listColumns(noun, summary),
    sortBy: 'Total',
    onChoose(row) {
      showInAddress(`#${noun}=${row.id}`);
      detail.show(row);
    },
    keys: { Enter: () => /** @type {?HTMLElement} */ (detail.element.querySelector('.table'))?.focus() },
  });

  let matching = rows;
  const textOf = (/** @type {Row} */ { name, status, failed, origin, caller }) =>
    `${name} ${status ?? ''} ${failed ? 'failed' : ''} ${caller === null ? '' : summary.functions[caller].short} ${origin?.replace(/:\d+$/, '') ?? ''}`;
  const search = searchBox(noun === 'request' ? 'Search by URL, status or caller' : 'Search by name', (matches) => {
    matching = rows.filter((row) => matches(textOf(row)));
    narrow();
  });
  const toList = () => table.element.focus();
  search.addEventListener('keydown', onKeys({ ArrowDown: toList, Enter: toList }));
  const histogram = new Histogram(rows, summary, narrow);
  const clear = el('button', { type: 'button', 'aria-pressed': true, click: () => histogram.choose(undefined) });
  const tally = el('div', { class: 'strip faint', role: 'status' });

  function refresh() {
    histogram.show(matching);
    table.show(matching.filter((row) => histogram.admits(row)));
    tally.textContent = describeRows(table.items, rows, noun);
    clear.textContent = `${histogram.choice} ×`;
    clear.hidden = !histogram.choice;
  }

  function narrow() {
    refresh();
    if (table.items.length) table.choose(table.items[0]);
    else detail.say(`No ${noun} matches.`);
  }

  refresh();
  const side = el('section', { class: 'pane side' }, el('div', { class: 'strip' }, search, clear), histogram.element, tally, table.element);
  return {
    element: el('div', { class: 'view' }, side, detail.element),
    open(id) {
      toList();
      const row = id === undefined ? (table.chosen ?? table.items[0]) : rows.find((other) => String(other.id) === id);
      if (!row) return detail.say(id === undefined ? `No ${noun} matches.` : `This report has no ${noun} ${id}.`);
      if (!table.items.includes(row)) {
        [search.value, matching] = ['', rows];
        histogram.choose(undefined);
      }
      table.choose(row);
    },
  };
}
