// The call tree.

import { el, note, swatch, timeBar } from './dom.js';
import { linesOf, walkLines } from './lines.js';
import { Table } from './table.js';
import { count, time } from './words.js';

/** @import { Call } from './data.js' */
/** @import { Focus } from './focus.js' */
/** @import { Line } from './lines.js' */

const DEEPEST_INDENT = 24;

/** @param {Line} line */
function lineLabel({ calls, aside, count: times }) {
  if (aside) return [el('span', { class: 'faint' }, aside)];
  const [{ fn, traits, label: [name, after] }] = calls;
  const isAlike = calls.every(({ label }) => label[1]?.text === after?.text);
  const remark = calls.find((call) => call.traits.remark)?.traits.remark;
  return [
    swatch(traits.share),
    traits.isAsync && el('span', { class: 'faint', title: 'Its parent did not wait for it on the stack' }, '↪ '),
    el('span', { title: traits.label ? name.text : `${fn.name}${fn.signature ?? ''}` }, name.text),
    note(times > 1 && `×${count(times)}`),
    note(isAlike && after?.text),
    note(traits.trigger && `on ${traits.trigger}`),
    remark && el('span', { class: 'note bad' }, remark),
  ];
}

/** @param {Line} line @param {number} nanos @param {'isMuted' | 'isExclusiveEstimated'} doubt */
function lineTime(line, nanos, doubt) {
  return [!(line.aside && nanos === 0) && time(nanos, line.calls.some((call) => call.traits[doubt]))];
}

/** @param {Line} line */
function linkToFunction({ calls: [call] }) {
  return call && `#function=${call.fn.id}`;
}

export class CallTree {
  #lines;
  /** @type {Table<Line>} */ #table;

  /** @param {Focus} focus @param {(calls: Call[]) => void} onChoose */
  constructor(focus, onChoose) {
    this.#lines = linesOf(focus);
    const bar = (/** @type {Line} */ line) =>
      [timeBar(line.calls[0]?.traits.share ?? 'server', line.exclusive, line.inclusive, focus.end - focus.start)];
    const link = (/** @type {Line} */ line) =>
      [!line.aside && el('a', { href: linkToFunction(line), tabindex: -1, title: 'Its callers and callees' }, '→')];
    this.#table = new Table({
      label: 'Call tree',
      role: 'treegrid',
      columns: [
        { name: 'Call', width: 'minmax(0, 1fr)', cell: (line) => [this.#twisty(line), ...lineLabel(line)] },
        { name: 'Inclusive', width: '84px', isNumber: true, cell: (line) => lineTime(line, line.inclusive, 'isMuted') },
        { name: 'Exclusive', width: '84px', isNumber: true, cell: (line) => lineTime(line, line.exclusive, 'isExclusiveEstimated') },
        { name: '', width: 'clamp(48px, 15%, 160px)', cell: bar },
        { name: '', width: '14px', cell: link },
      ],
      attributes: (line) => ({ 'aria-level': line.depth, 'aria-expanded': line.children.length ? line.isOpen : undefined }),
      onChoose: (line) => onChoose(line.calls),
      keys: {
        ArrowRight: (line) => (line.isOpen ? this.#table.step(1) : this.#setOpen([line], true)),
        ArrowLeft: (line) => this.#closeOrLeave(line),
        '*': (line) => this.#setOpen(walkLines(line), true),
        Enter: (line) => (line.aside ? this.#setOpen([line], !line.isOpen) : (location.hash = linkToFunction(line))),
      },
    });
    this.element = this.#table.element;
    this.#setOpen([], true);
  }

  /** @param {Line} line */
  #closeOrLeave(line) {
    if (line.isOpen && line.children.length) this.#setOpen([line], false);
    else if (line.depth > 1) this.#table.choose(line.parent);
  }

  /** @param {Line[]} lines @param {boolean} isOpen */
  #setOpen(lines, isOpen) {
    for (const line of lines) line.isOpen = isOpen;
    this.#table.show(walkLines(this.#lines.root, (line) => line.isOpen).slice(1));
  }

  /** @param {Line} line */
  #twisty(line) {
    const style = `margin-left: ${14 * Math.min(line.depth - 1, DEEPEST_INDENT)}px`;
    const click = () => this.#setOpen([line], !line.isOpen);
    return el('span', { class: 'twisty', style, click, 'aria-hidden': true }, line.children.length > 0 && (line.isOpen ? '▾' : '▸'));
  }

  /** Brings into sight the line that most of the time went to. */
  markHeaviest() {
    this.#table.mark(this.#table.items.reduce((most, line) => (line.exclusive > most.exclusive ? line : most)));
  }

  openAll() {
    this.#setOpen(walkLines(this.#lines.root), true);
  }

  /** @param {Call} call */
  reveal(call) {
    const line = this.#lines.known.get(call.line);
    const above = [];
    for (let parent = line?.parent; parent; parent = parent.parent) above.push(parent);
    this.#setOpen(above, true);
    this.#table.choose(line);
  }
}
