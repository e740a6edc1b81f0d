// A table of any length. Only the rows in sight are in the page.

import { el, fill, onKeys } from './dom.js';

/** @import { Attributes, Child } from './dom.js' */

/** As `--row` in the style. */
const ROW_HEIGHT = 26;
/** Browsers make no element much taller. Beyond it, a pixel of scrolling passes more. */
const TALLEST = 8_000_000;

/**
 * @template T
 * @typedef {object} Column
 * @property {string} name
 * @property {string} width
 * @property {(item: T) => Child[]} cell
 * @property {(item: T) => number | string} [key] What it sorts by.
 * @property {boolean} [isNumber]
 * @property {boolean} [isOptional] A narrow table leaves it out.
 */

/**
 * @template T
 * @typedef {object} TableOptions
 * @property {string} label
 * @property {Column<T>[]} columns
 * @property {string} [sortBy] A column's name.
 * @property {string} [role]
 * @property {string} [empty]
 * @property {(item: T, isByPointer?: boolean) => void} [onChoose]
 * @property {(visible: T[]) => void} [beforeDraw]
 * @property {(item: T) => Attributes} [attributes]
 * @property {Record<string, (item: T) => unknown>} [keys]
 */

/** @param {{isNumber?: boolean, isOptional?: boolean}} column */
const classOf = ({ isNumber, isOptional }) => `${isNumber ? 'number' : ''} ${isOptional ? 'optional' : ''}`.trim() || undefined;

/** @template T */
export class Table {
  /** @type {T[]} */ items = [];
  /** @type {T | undefined} */ chosen;
  #options;
  #sorted;
  #isDescending = true;
  /** A scroller loses its place while it is hidden, and cannot be given one. */
  #whenShown = () => {};
  #height = 0;
  #head = el('div', { class: 'row head', role: 'row' });
  #spacer = el('div');
  #window = el('div', { class: 'window', role: 'rowgroup' });
  #scroller = el('div', { class: 'scroller', tabindex: -1, scroll: () => this.#scrolled() }, this.#spacer, this.#window);

  /** @param {TableOptions<T>} options */
  constructor(options) {
    this.#options = options;
    this.#sorted = options.columns.find(({ name }) => name === options.sortBy);
    const page = () => Math.max(1, Math.floor(this.#scroller.clientHeight / ROW_HEIGHT) - 1);
    const own = Object.entries(options.keys ?? {}).map(([key, act]) => [key, () => this.chosen && act(this.chosen)]);
    const keydown = onKeys({
      ArrowDown: () => this.step(1),
      ArrowUp: () => this.step(-1),
      j: () => this.step(1),
      k: () => this.step(-1),
      PageDown: () => this.step(page()),
      PageUp: () => this.step(-page()),
      Home: () => this.step(-Infinity),
      End: () => this.step(Infinity),
      ...Object.fromEntries(own),
    });
    const widths = (/** @type {Column<T>[]} */ columns) => columns.map(({ width }) => width).join(' ');
    const style = `--columns: ${widths(options.columns)}; --few-columns: ${widths(options.columns.filter((it) => !it.isOptional))}`;
    const attributes = { class: 'table', role: options.role ?? 'grid', 'aria-label': options.label, tabindex: 0, style };
    this.element = el('div', attributes, this.#head, this.#scroller);
    this.element.addEventListener('keydown', (event) => event.target === this.element && keydown(event));
    this.#scroller.addEventListener('focus', () => this.element.focus());
    // Its focus shows on the chosen row.
    this.element.addEventListener('focus', () => this.chosen || !this.element.matches(':focus-visible') || this.mark(this.items[0]));
    this.#drawHead();
    new ResizeObserver(() => {
      if (this.#height === 0) this.#whenShown();
      this.#height = this.#scroller.clientHeight;
      this.#draw();
    }).observe(this.#scroller);
  }

  #scrolled() {
    const { scrollTop, clientHeight } = this.#scroller;
    if (clientHeight > 0) this.#whenShown = () => (this.#scroller.scrollTop = scrollTop);
    this.#draw();
  }

  /** @param {T[]} items */
  show(items) {
    const key = this.#sorted?.key;
    const sign = this.#isDescending ? -1 : 1;
    const compare = (/** @type {number | string} */ a, /** @type {number | string} */ b) => Number(a > b) - Number(a < b);
    this.items = key ? items.toSorted((a, b) => sign * compare(key(a), key(b))) : items;
    this.element.setAttribute('aria-rowcount', String(items.length + 1));
    this.#spacer.style.height = `${Math.min(items.length * ROW_HEIGHT, TALLEST)}px`;
    this.#draw();
  }

  /** Marks an item and brings it into sight, without telling anyone. @param {T | undefined} item @param {boolean} [isCentred] */
  mark(item, isCentred) {
    this.chosen = item;
    if (this.#scroller.clientHeight === 0) this.#whenShown = () => this.mark(item, isCentred);
    const top = (item ? this.items.indexOf(item) : 0) * ROW_HEIGHT;
    const [offset, { clientHeight }] = [this.#offset(), this.#scroller];
    const nearest = Math.min(top, Math.max(offset, top + ROW_HEIGHT - clientHeight));
    const wanted = isCentred && nearest !== offset ? top - ROW_HEIGHT * Math.floor((0.6 * clientHeight) / ROW_HEIGHT) : nearest;
    if (wanted !== offset) this.#scroller.scrollTop = wanted / this.#scale();
    this.#draw();
  }

  /** @param {T | undefined} item @param {boolean} [isByPointer] */
  choose(item, isByPointer) {
    this.mark(item);
    if (item) this.#options.onChoose?.(item, isByPointer);
  }

  /** @param {number} rows */
  step(rows) {
    const from = this.chosen ? this.items.indexOf(this.chosen) : -1;
    this.choose(this.items[Math.max(0, Math.min(this.items.length - 1, from + rows))]);
  }

  #scale() {
    const [whole, { clientHeight }] = [this.items.length * ROW_HEIGHT, this.#scroller];
    return whole > TALLEST ? (whole - clientHeight) / (TALLEST - clientHeight) : 1;
  }

  #offset() {
    return this.#scroller.scrollTop * this.#scale();
  }

  /** @param {Column<T>} column */
  #sortBy(column) {
    this.#isDescending = column === this.#sorted ? !this.#isDescending : Boolean(column.isNumber);
    this.#sorted = column;
    this.#markSorted();
    this.#scroller.scrollTop = 0;
    this.show(this.items);
  }

  #drawHead() {
    fill(this.#head, this.#options.columns.map((column) => {
      const name = column.key ? el('button', { type: 'button', click: () => this.#sortBy(column) }, column.name) : column.name;
      return el('div', { role: 'columnheader', class: classOf(column) }, name);
    }));
    this.#markSorted();
  }

  #markSorted() {
    const order = this.#isDescending ? 'descending' : 'ascending';
    this.#options.columns.forEach((column, at) => (this.#head.children[at].ariaSort = column === this.#sorted ? order : null));
  }

  #draw() {
    const { columns, attributes, label, empty } = this.#options;
    const first = Math.floor(this.#offset() / ROW_HEIGHT);
    const visible = this.items.slice(first, first + Math.ceil(this.#scroller.clientHeight / ROW_HEIGHT) + 1);
    this.#options.beforeDraw?.(visible);
    const chosenId = `chosen-in-${label.replaceAll(' ', '-')}`;
    this.#window.style.top = `${this.#scroller.scrollTop - (this.#offset() % ROW_HEIGHT)}px`;
    const rows = visible.map((item, at) => {
      const cells = columns.map((column) => el('div', { role: 'gridcell', class: classOf(column) }, ...column.cell(item)));
      const click = (/** @type {MouseEvent} */ { target }) => target instanceof HTMLAnchorElement || this.choose(item, true);
      const state = { id: item === this.chosen ? chosenId : undefined, 'aria-selected': item === this.chosen };
      return el('div', { class: 'row', role: 'row', 'aria-rowindex': first + at + 2, click, ...state, ...attributes?.(item) }, ...cells);
    });
    fill(this.#window, this.items.length ? rows : [el('p', { class: 'empty' }, empty ?? 'Nothing matches.')]);
    this.element.setAttribute('aria-activedescendant', this.chosen && visible.includes(this.chosen) ? chosenId : '');
  }
}
