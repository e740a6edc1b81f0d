// The first page: the findings, and then the actions and the routes.

import { el, keepingEnd, note, onKeys, swatch } from './dom.js';
import { addressOf } from './address.js';
import { spentBy, splitBar } from './detail.js';
import { Table } from './table.js';
import { count, counted, shareName, time } from './words.js';

/** @import { Action, Finding, Route, Summary } from './data.js' */
/** @import { Column } from './table.js' */
/** @import { View } from './main.js' */

/** A table scrolls beyond so many rows, and so many findings are shown until more are asked for. */
const TALLEST_TABLE = 10;
const FIRST_FINDINGS = 5;

/** @param {Finding} finding @param {number} at */
function findingItem({ isFailure, head, cells: [subject, ...rest], advice, flow, request, function: fn }, at) {
  const href = addressOf({ open: flow, request, at: fn });
  const what = el('div', { class: 'subject' }, el('code', {}, subject.text), ...rest.map(({ text }) => note(text)));
  const link = el('a', { href, class: isFailure ? 'finding failure' : 'finding' }, el('strong', {}, head), what, el('div', { class: 'faint' }, advice));
  return el('li', { hidden: at >= FIRST_FINDINGS || undefined }, link);
}

/** @template T @param {string} name @param {(item: T) => number} key @param {(figure: number) => string} words @returns {Column<T>} */
function figureColumn(name, key, words) {
  return { name, width: '76px', isNumber: true, key, cell: (item) => [key(item) ? words(key(item)) : '–'] };
}

/**
 * @template {Action | Route} T
 * @param {string} label @param {T[]} items @param {Column<T>[]} columns @param {(item: T) => string} address @param {Summary} summary
 */
function overview(label, items, columns, address, summary) {
  const hasPage = summary.actions.length > 0;
  const go = (/** @type {T} */ item) => (location.hash = address(item));
  /** @type {Table<T>} */
  const table = new Table({
    label,
    sortBy: 'Total',
    columns: [...columns, figureColumn('Total', (it) => it.total_ns, time), { name: 'Spent in', width: '14%', cell: (it) => [splitBar(spentBy(it, summary), summary)] }],
    onChoose: (item, isByPointer) => isByPointer && go(item),
    keys: { Enter: go },
  });
  table.show(items);
  table.element.style.height = `calc(${Math.min(TALLEST_TABLE, items.length) + 1} * var(--row))`;
  const used = summary.shares.filter((share) => items.some(({ split }) => split[`${share}_ns`] > 0));
  const key = el('ul', { class: 'legend faint' }, ...used.map((share) => el('li', {}, swatch(share), shareName(share, hasPage))));
  return items.length > 0 && el('section', {}, el('h2', {}, label), table.element, key);
}

/** @type {Column<Action>[]} */
const ACTION_COLUMNS = [
  { name: 'Start', width: '54px', key: (it) => it.start_ns, cell: (it) => [el('span', { class: 'faint' }, `${(it.start_ns / 1e9).toFixed(2)} s`)] },
  { name: 'Action', width: 'minmax(0, 1fr)', key: (it) => `${it.trigger} ${it.element}`, cell: (it) => [`${it.trigger} ${it.element ?? ''}`, note(it.handler)] },
  figureColumn('Requests', (it) => it.requests, count),
  figureColumn('Queries', (it) => it.queries, count),
];

/** @type {Column<Route>[]} */
const ROUTE_COLUMNS = [
  { name: 'Route', width: 'minmax(0, 1fr)', key: (it) => it.route, cell: (it) => [keepingEnd(it.route)] },
  figureColumn('Count', (it) => it.count, count),
  figureColumn('Errors', (it) => it.errors, count),
  figureColumn('Queries', (it) => it.queries ?? 0, (mean) => mean.toFixed(1)),
  figureColumn('Median', (it) => it.p50_ns, time),
  figureColumn('p99', (it) => it.p99_ns, time),
];

/** @param {Summary} summary @returns {View} */
export function whyView(summary) {
  const { findings, caveat, actions, routes } = summary;
  const items = findings.map(findingItem);
  const links = items.map((item) => /** @type {HTMLElement} */ (item.firstChild));
  /** @type {HTMLElement | undefined} */
  let focused = links[0];
  function showAll() {
    items.forEach((item) => (item.hidden = false));
    more.hidden = true;
  }
  /** @param {number} by */
  const step = (by) => () => {
    const at = links.findIndex((link) => link === focused) + by;
    if (at >= FIRST_FINDINGS) showAll();
    links[at]?.focus();
  };
  const click = () => (showAll(), links[FIRST_FINDINGS].focus());
  const more = el('button', { type: 'button', hidden: items.length <= FIRST_FINDINGS || undefined, click }, `Show ${counted(items.length - FIRST_FINDINGS, 'more finding')}`);
  const list = el('ol', { 'aria-label': 'Findings', keydown: onKeys({ ArrowDown: step(1), j: step(1), ArrowUp: step(-1), k: step(-1) }) }, ...items);
  const none = !findings.length && el('p', {}, 'No cause stands out.');
  const element = el(
    'div',
    { class: 'why', tabindex: -1, focusin: (/** @type {Event} */ { target }) => (focused = /** @type {HTMLElement} */ (target)) },
    el('section', {}, el('h2', {}, 'Findings'), list, more, none, caveat && el('p', { class: 'faint' }, caveat)),
    overview('Actions', actions, ACTION_COLUMNS, ({ flow }) => addressOf({ open: flow }), summary),
    overview('Routes', routes, ROUTE_COLUMNS, ({ route }) => addressOf({ request: '', route }), summary),
  );
  return { element, open: () => (focused ?? element).focus() };
}
