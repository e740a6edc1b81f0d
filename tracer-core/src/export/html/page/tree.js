// The call tree.

import { el, note, swatch, timeBar } from './dom.js';
import { linesOf, walkLines } from './lines.js';
import { finder, textOfFunction } from './search.js';
import { Table } from './table.js';
import { count, time } from './words.js';

/** @import { Call } from './data.js' */
/** @import { Focus } from './focus.js' */
/** @import { Line } from './lines.js' */

/** In pixels, and as a percentage of the column for all levels together. */
const INDENT = 14;
const MOST_INDENT = 22;

/** @param {Line} line */
function lineLabel({ calls, aside, inclusive, whole, count: times }) {
  if (aside) return [el('span', { class: 'faint' }, aside)];
  const longest = calls.reduce((most, call) => (call.end - call.start > most.end - most.start ? call : most));
  const [{ fn, traits, label: [name] }, after, most] = [calls[0], longest.label[1], longest.end - longest.start];
  const isAlike = fn.kind === 'wait' || calls.every(({ label }) => label[1]?.text === after?.text);
  const { remark, exception } = calls.find((call) => call.traits.remark)?.traits ?? {};
  const standsOut = times > 1 && !longest.traits.isMuted && most >= whole / 20 && most * (times - 1) >= 5 * (inclusive - most);
  return [
    swatch(traits.share),
    traits.isAsync && el('span', { class: 'faint', title: 'Its parent did not wait for it on the stack' }, '↪ '),
    el('span', { class: 'name', title: traits.label ? name.text : `${fn.name}${fn.signature ?? ''}` }, fn.kind === 'sql' ? fn.short : name.text),
    times > 1 && el('span', { class: 'note times' }, `×${count(times)}`),
    note(standsOut && `max ${time(most)}`),
    note(longest.traits.values),
    note(isAlike && after?.text),
    note(traits.trigger && `on ${traits.trigger}`),
    remark && el('span', { class: 'note bad', title: exception ?? undefined }, exception ? `${remark} ${exception}` : remark),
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
  /** The least and the greatest depth in sight. */
  #depths = [1, 1];

  /** @param {Focus} focus @param {(calls: Call[]) => void} onChoose */
  constructor(focus, onChoose) {
    this.#lines = linesOf(focus);
    const bar = (/** @type {Line} */ line) =>
      [timeBar(line.share, line.exclusive, line.inclusive, focus.end - focus.start)];
    const link = (/** @type {Line} */ line) =>
      [!line.aside && el('a', { href: linkToFunction(line), tabindex: -1, title: 'Its callers and callees' }, '→')];
    this.#table = new Table({
      label: 'Call tree',
      role: 'treegrid',
      columns: [
        { name: 'Call', width: 'minmax(0, 1fr)', cell: (line) => [el('div', { class: 'call' }, this.#twisty(line), ...lineLabel(line))] },
        { name: 'Inclusive', width: '76px', isNumber: true, cell: (line) => lineTime(line, line.inclusive, 'isMuted') },
        { name: 'Exclusive', width: '76px', isNumber: true, cell: (line) => lineTime(line, line.exclusive, 'isExclusiveEstimated') },
        { name: '', width: 'clamp(40px, 10%, 160px)', isOptional: true, cell: bar },
        { name: '', width: '14px', cell: link },
      ],
      attributes: (line) => ({ 'aria-level': line.depth, 'aria-expanded': line.children.length ? line.isOpen : undefined }),
      beforeDraw: (visible) => (this.#depths = [Math.min, Math.max].map((pick) => pick(...visible.map(({ depth }) => depth)))),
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
    const textOf = (/** @type {Line} */ { aside, calls }) =>
      aside ?? calls.slice(0, 1).map(({ fn, label, traits }) => [textOfFunction(fn), label[0].text, traits.trigger, traits.exception, traits.values].join(' ')).join();
    const ids = (/** @type {Line} */ { calls }) => calls.flatMap(({ traits }) => traits.http?.id ?? []);
    const find = (/** @type {import('./search.js').Matcher | undefined} */ matches) => walkLines(this.#lines.root).slice(1).filter((line) => matches?.(textOf(line), ids(line)));
    this.finder = finder('Find in the tree', find, (line) => this.#show(line));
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
    const [least, greatest] = this.#depths;
    const style = `margin-left: calc(${line.depth - least} * min(${INDENT}px, ${MOST_INDENT / (greatest - least || 1)}%))`;
    const click = () => this.#setOpen([line], !line.isOpen);
    return el('span', { class: 'twisty', style, click, 'aria-hidden': true }, line.children.length > 0 && (line.isOpen ? '▾' : '▸'));
  }

  /** @param {Line | undefined} line */
  #show(line) {
    const above = [];
    for (let parent = line?.parent; parent; parent = parent.parent) above.push(parent);
    this.#setOpen(above, true);
    this.#table.mark(line, true);
    this.#table.choose(line);
  }

  /** Shows the line that has the most of a share's time. @param {string} share */
  showHeaviest(share) {
    const lines = walkLines(this.#lines.root).slice(1);
    const own = lines.filter((line) => line.share === share && line.exclusive > 0);
    this.#show((own.length ? own : lines).reduce((most, line) => (line.exclusive > most.exclusive ? line : most)));
  }

  /** Shows a function's longest line. @param {number} id @returns {boolean} Whether it has one. */
  showFunction(id) {
    const lines = walkLines(this.#lines.root).filter(({ calls }) => calls.some(({ fn }) => fn.id === id));
    this.#show(lines.sort((a, b) => b.inclusive - a.inclusive)[0]);
    return lines.length > 0;
  }

  openAll() {
    this.#setOpen(walkLines(this.#lines.root), true);
  }

  /** @param {Call} call */
  reveal(call) {
    this.#show(this.#lines.known.get(call.line));
  }
}
