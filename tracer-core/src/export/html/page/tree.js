// The call tree. Siblings of one function fold into a line, as they do in the terminal.

import { cssPercent, el, note, swatch } from './dom.js';
import { callName } from './data.js';
import { Table } from './table.js';
import { count, time } from './words.js';

/** @import { Call } from './data.js' */
/** @import { Focus } from './focus.js' */

/**
 * @typedef {object} Line
 * @property {Call[]} calls
 * @property {Line | undefined} parent
 * @property {Map<unknown, Line>} children
 * @property {number} depth
 * @property {number} count
 * @property {number} inclusive
 * @property {number} exclusive
 * @property {boolean} isOpen
 */

const DEEPEST_INDENT = 24;
/** At first, lines are open down to those with this share of the time, and no deeper than this. */
const NOTABLE = 0.02;
const DEEPEST_OPEN = 40;

/** @param {Line | undefined} parent @returns {Line} */
function newLine(parent) {
  const depth = parent ? parent.depth + 1 : 0;
  return { calls: [], parent, children: new Map(), depth, count: 0, inclusive: 0, exclusive: 0, isOpen: !parent };
}

/** @param {Line | undefined} line */
function openDownTo(line) {
  for (let above = line?.parent; above; above = above.parent) above.isOpen = true;
}

/** @param {Line} line */
function lineLabel({ calls, count: times }) {
  const [{ fn, traits }] = calls;
  const isAlike = calls.every((call) => call.traits.outcome === traits.outcome);
  const remark = calls.find((call) => call.traits.remark)?.traits.remark;
  return [
    swatch(traits.share),
    traits.isAsync && el('span', { class: 'faint', title: 'Its parent did not wait for it on the stack' }, '↪ '),
    el('span', { title: `${fn.name}${fn.signature ?? ''}` }, callName(calls[0])),
    note(times > 1 && `×${count(times)}`),
    note((isAlike && traits.outcome) || fn.location),
    note(traits.trigger && `on ${traits.trigger}`),
    remark && el('span', { class: 'note bad' }, remark),
  ];
}

export class CallTree {
  #root = newLine(undefined);
  /** @type {Map<Call | undefined, Line>} */
  #lines = new Map();
  #table;

  /** @param {Focus} focus @param {(calls: Call[]) => void} onChoose */
  constructor({ calls, own, start, end }, onChoose) {
    for (const call of calls) this.#add(call);
    for (const line of new Set(this.#lines.values())) {
      const isNotable = line.inclusive >= NOTABLE * (end - start) || line.parent?.calls[0] === own;
      if (isNotable && line.depth <= DEEPEST_OPEN) openDownTo(line);
    }
    openDownTo(this.#lines.get(own));

    const isEstimate = (/** @type {Line} */ line) => line.calls.some((call) => call.traits.isMuted);
    const linkTo = (/** @type {Line} */ line) => `#function=${line.calls[0].fn.id}`;
    const bar = (/** @type {Line} */ line) => {
      const style = `width: ${cssPercent(Math.min(1, line.exclusive / (end - start)))}`;
      return el('div', { class: 'split' }, el('span', { class: line.calls[0].traits.share, style }));
    };
    /** @type {Table<Line>} */
    const table = new Table({
      label: 'Call tree',
      role: 'treegrid',
      columns: [
        { name: 'Call', width: 'minmax(0, 1fr)', cell: (line) => [this.#twisty(line), ...lineLabel(line)] },
        { name: 'Inclusive', width: '76px', isNumber: true, cell: (line) => [time(line.inclusive, isEstimate(line))] },
        { name: 'Exclusive', width: '76px', isNumber: true, cell: (line) => [time(line.exclusive, isEstimate(line))] },
        { name: '', width: '64px', cell: (line) => [bar(line)] },
        { name: '', width: '14px', cell: (line) => [el('a', { href: linkTo(line), tabindex: -1, title: 'Its callers and callees' }, '→')] },
      ],
      attributes: (line) => ({ 'aria-level': line.depth, 'aria-expanded': line.children.size ? line.isOpen : undefined }),
      onChoose: (line) => onChoose(line.calls),
      keys: {
        ArrowRight: (line) => (line.isOpen ? table.step(1) : this.#setOpen([line], true)),
        ArrowLeft: (line) => (line.isOpen && line.children.size ? this.#setOpen([line], false) : line.depth > 1 && table.choose(line.parent)),
        '*': (line) => this.#setOpen(this.#walk(line, () => true), true),
        Enter: (line) => (location.hash = linkTo(line)),
      },
    });
    this.#table = table;
    this.element = table.element;
    this.#setOpen([], true);
  }

  /** @param {Call} call */
  #add(call) {
    const parent = this.#lines.get(call.parent) ?? this.#root;
    const key = call.traits.http ?? `${call.fn.id} ${call.traits.isAsync} ${call.traits.subject}`;
    const line = parent.children.get(key) ?? newLine(parent);
    parent.children.set(key, line);
    line.calls.push(call);
    line.count += call.count;
    line.inclusive += call.end - call.start;
    line.exclusive += call.exclusive;
    this.#lines.set(call, line);
  }

  /** In the order of the screen. @param {Line} from @param {(line: Line) => boolean} enters */
  #walk(from, enters) {
    const lines = [];
    for (let stack = [from], line = stack.pop(); line; line = stack.pop()) {
      lines.push(line);
      const children = enters(line) ? [...line.children.values()] : [];
      for (const child of children.sort((a, b) => a.calls[0].start - b.calls[0].start).reverse()) stack.push(child);
    }
    return lines;
  }

  /** @param {Line[]} lines @param {boolean} isOpen */
  #setOpen(lines, isOpen) {
    for (const line of lines) line.isOpen = isOpen;
    this.#table.show(this.#walk(this.#root, (line) => line.isOpen).slice(1));
  }

  /** @param {Line} line */
  #twisty(line) {
    const style = `margin-left: ${14 * Math.min(line.depth - 1, DEEPEST_INDENT)}px`;
    const click = () => this.#setOpen([line], !line.isOpen);
    return el('span', { class: 'twisty', style, click, 'aria-hidden': true }, line.children.size > 0 && (line.isOpen ? '▾' : '▸'));
  }

  openAll() {
    this.#setOpen(this.#walk(this.#root, () => true), true);
  }

  /** @param {Call} call */
  reveal(call) {
    openDownTo(this.#lines.get(call));
    this.#setOpen([], true);
    this.#table.choose(this.#lines.get(call));
  }
}
