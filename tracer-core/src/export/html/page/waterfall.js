// Calls along the time, in a lane for each process and for the network, the database and syscalls.

import { cssPercent, el, fill, onKeys, withTip } from './dom.js';
import { placeIfNameless } from './data.js';
import { count, roundTime, sum, time } from './words.js';

/** @import { Call, Summary } from './data.js' */
/** @import { Focus } from './focus.js' */
/** @typedef {{name: string, about: string, rank: number, rows: Call[][], left: number, isOpen?: boolean}} Lane */

const MOST_ROWS = 24;
/** The lanes start with so many rows together, or one for every so many pixels of the window. */
const FIRST_ROWS = 8;
const PIXELS_A_ROW = 90;
/** A lane is about as many pixels wide. Calls that share one are drawn once. */
const RESOLUTION = 900;
const NARROWEST_NANOS = 100;

/** @param {Call} call @param {Summary} summary @returns {[name: string, about: string, rank?: number]} */
function laneOf({ fn, traits }, summary) {
  if (traits.http?.origin || traits.share === 'network') return ['Network', '', 1];
  if (fn.kind === 'sql' || fn.kind === 'db') return ['Database', '', 3];
  if (fn.kind === 'syscall') return ['Syscalls', '', 4];
  const { runtime = 'unknown', role = '', name = '', pid = 0, host = '' } = summary.processes.find(({ id }) => id === traits.process) ?? {};
  const title = role === 'browser' ? 'Browser' : role === 'java' ? 'JVM' : runtime[0].toUpperCase() + runtime.slice(1);
  return [title, `${name} ${pid} on ${host}`];
}

/** @param {Call[]} calls @param {Summary} summary */
function layOut(calls, summary) {
  /** @type {Map<string, Lane>} */
  const lanes = new Map();
  /** @type {Map<Call | undefined, {lane: Lane, row: number}>} */
  const places = new Map();
  for (const call of calls.toSorted((a, b) => a.start - b.start)) {
    const [name, about, rank = call.traits.process === calls[0].traits.process ? 0 : 2] = laneOf(call, summary);
    const lane = lanes.get(name + about) ?? { name, about, rank, rows: [], left: 0 };
    lanes.set(name + about, lane);
    const above = places.get(call.parent);
    let row = above?.lane === lane ? above.row + 1 : 0;
    while ((lane.rows[row]?.at(-1)?.end ?? 0) > call.start) row++;
    places.set(call, { lane, row });
    if (row < MOST_ROWS) (lane.rows[row] ??= []).push(call);
    else lane.left++;
  }
  return [...lanes.values()].sort((a, b) => a.rank - b.rank);
}

/** @param {Call} call */
function describeCall(call) {
  const { label, traits } = call;
  const times = `${time(call.end - call.start, traits.isMuted)} inclusive, ${time(call.exclusive, traits.isExclusiveEstimated)} exclusive`;
  return [
    label.map(({ text }) => text).join(' '),
    times,
    traits.http?.link && `The server held it for ${time(traits.http.server ?? 0)}.`,
    traits.isMuted && `${count(call.count)} muted calls, drawn as one. Their place in time is not known.`,
    traits.tid > 0 && `Thread ${traits.tid}`,
    traits.values,
    traits.remark,
    traits.exception,
  ].filter(Boolean).join('\n');
}

export class Waterfall {
  /** @type {Call[]} */ #chosen = [];
  #focus;
  #lanes;
  #from = 0;
  #to = 0;
  #onChoose;
  #rowsEach;
  resetButton = el('button', { type: 'button', click: () => this.#reset() }, 'Zoom out');

  /** @param {Focus} focus @param {Summary} summary @param {(call: Call) => void} onChoose */
  constructor(focus, summary, onChoose) {
    this.#focus = focus;
    this.#lanes = layOut(focus.calls, summary);
    this.#onChoose = onChoose;
    const fits = (/** @type {number} */ each) => sum(this.#lanes.map(({ rows }) => Math.min(each, rows.length))) <= Math.max(FIRST_ROWS, innerHeight / PIXELS_A_ROW);
    this.#rowsEach = [MOST_ROWS, 8, 6, 4, 3, 2].find(fits) ?? 2;
    const move = (/** @type {number} */ from, /** @type {number} */ to) => () => {
      const width = this.#to - this.#from;
      this.#zoom(this.#from + from * width, this.#to + to * width);
    };
    const keydown = onKeys({
      '+': move(0.25, -0.25),
      '=': move(0.25, -0.25),
      '-': move(-0.5, 0.5),
      ArrowLeft: move(-0.2, -0.2),
      ArrowRight: move(0.2, 0.2),
      Escape: () => this.#zoom(-Infinity, Infinity),
    });
    const pointerdown = (/** @type {PointerEvent} */ event) => this.#brush(event);
    this.element = el('div', { class: 'waterfall', role: 'group', 'aria-label': 'Waterfall', tabindex: 0, keydown, pointerdown });
    this.#zoom(-Infinity, Infinity);
  }

  #reset() {
    this.element.focus();
    this.#zoom(-Infinity, Infinity);
  }

  /** @param {Lane} lane */
  #opener(lane) {
    const click = () => {
      this.element.focus();
      lane.isOpen = !lane.isOpen;
      this.#draw();
    };
    const hidden = lane.rows.length - this.#rowsEach;
    return hidden > 0 && el('button', { type: 'button', class: 'more', 'aria-label': `${lane.isOpen ? 'Fewer' : 'More'} rows of ${lane.name}`, click }, lane.isOpen ? '−' : `+${hidden}`);
  }

  /** @param {Call[]} calls */
  mark(calls) {
    this.#chosen = calls;
    this.#draw();
  }

  /** @param {number} from @param {number} to */
  #zoom(from, to) {
    const { start, end } = this.#focus;
    const width = Math.min(end - start, Math.max(NARROWEST_NANOS, to - from));
    this.#from = Math.max(start, Math.min(from, end - width));
    this.#to = this.#from + width;
    this.resetButton.hidden = width === end - start;
    this.#draw();
  }

  /** Dragging zooms to what was passed over. @param {PointerEvent} down */
  #brush(down) {
    const axis = /** @type {Element} */ (this.element.querySelector('.axis')).getBoundingClientRect();
    const { top, height } = this.element.getBoundingClientRect();
    if (down.button !== 0 || down.clientX > axis.right) return;
    const ends = (/** @type {PointerEvent} */ event) => [down.clientX, event.clientX].sort((a, b) => a - b);
    const brush = el('div', { class: 'brush' });
    const dragging = new AbortController();
    addEventListener('pointermove', (event) => {
      const [left, right] = ends(event);
      brush.style.cssText = `top: ${top}px; height: ${height}px; left: ${left}px; width: ${right - left}px`;
      document.body.append(brush);
    }, { signal: dragging.signal });
    addEventListener('pointerup', (event) => {
      dragging.abort();
      brush.remove();
      const [left, right] = ends(event);
      const timeAt = (/** @type {number} */ x) => this.#from + ((x - axis.left) / axis.width) * (this.#to - this.#from);
      if (right - left > 4) this.#zoom(timeAt(left), timeAt(right));
    }, { signal: dragging.signal });
  }

  /** @param {number} nanos */
  #fraction(nanos) {
    return Math.max(0, Math.min(1, (nanos - this.#from) / (this.#to - this.#from)));
  }

  #axis() {
    const rough = (this.#to - this.#from) / 8;
    const step = [1, 2, 5, 10].map((size) => size * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough) ?? rough;
    const { start } = this.#focus;
    const labels = [];
    for (let tick = Math.ceil((this.#from - start) / step); start + tick * step < this.#to - step / 2; tick++) {
      labels.push(el('span', { style: `left: ${cssPercent(this.#fraction(start + tick * step))}` }, roundTime(tick * step)));
    }
    return el('div', { class: 'lane' }, el('div'), el('div', { class: 'axis' }, ...labels));
  }

  /** @param {Call} call @param {number} row @param {boolean} isChosen */
  #box(call, row, isChosen) {
    const { share, isMuted, http } = call.traits;
    const [left, right] = [this.#fraction(call.start), this.#fraction(call.end)];
    const pixels = (right - left) * RESOLUTION;
    const classes = ['box', share, isMuted && 'estimate', isChosen && pixels > 8 && 'chosen', pixels < 4 && 'sliver'];
    const style = `left: min(${cssPercent(left)}, 100% - 2px); width: ${cssPercent(right - left)}; top: calc(${row} * var(--step))`;
    const attributes = { class: classes.filter(Boolean).join(' '), style, click: () => this.#onChoose(call), ...withTip(() => describeCall(call)) };
    const box = el('div', attributes, pixels > 30 && `${call.fn.kind === 'sql' ? call.fn.short : call.label[0].text}${placeIfNameless(call.fn)}${call.count > 1 ? ` ×${count(call.count)}` : ''}`);
    if (http?.server && http.untilServer !== null) {
      const taken = call.start + http.untilServer;
      const [from, to] = [taken, taken + http.server].map((nanos) => (this.#fraction(nanos) - left) / (right - left));
      box.append(el('span', { class: 'held server', style: `left: ${cssPercent(from)}; width: ${cssPercent(to - from)}` }));
    }
    return box;
  }

  #draw() {
    const chosen = new Set(this.#chosen);
    const lanes = this.#lanes.map((lane) => {
      const { name, about, left } = lane;
      const rows = lane.isOpen ? lane.rows : lane.rows.slice(0, this.#rowsEach);
      const track = el('div', { class: 'track', style: `height: calc(${rows.length} * var(--step))` });
      rows.forEach((calls, row) => {
        let drawnUntil = -1;
        for (const call of calls) {
          const pixel = Math.floor(this.#fraction(call.end) * RESOLUTION);
          if (call.end < this.#from || call.start > this.#to || pixel <= drawnUntil) continue;
          drawnUntil = pixel;
          track.append(this.#box(call, row, chosen.has(call)));
        }
      });
      const more = left > 0 && rows.length === MOST_ROWS && el('div', { class: 'faint' }, `${count(left)} more, in the tree`);
      const hasNamesake = this.#lanes.some((other) => other.name === name && other.about !== about);
      const which = hasNamesake && el('div', { class: 'faint small' }, about);
      return el('div', { class: 'lane', role: 'group', 'aria-label': name }, el('div', { title: about }, name, this.#opener(lane), which, more), track);
    });
    fill(this.element, [this.#axis(), ...lanes]);
  }
}
