// How many requests took how long. A bar has the colours of where their time went.

import { cssPercent, el, fill, onKeys, withTip } from './dom.js';
import { count, roundTime, sum, time } from './words.js';

/** @import { Row, Summary } from './data.js' */

const MOST_BUCKETS = 48;

export class Histogram {
  /** The first and the last chosen bucket. @type {[number, number] | undefined} */
  #range;
  /** Where a drag began. @type {number | undefined} */
  #anchor;
  #bars = el('div', { class: 'buckets', role: 'group', 'aria-label': 'Latency histogram' });
  /** @type {HTMLElement[]} */ #buttons;
  #counts;
  #perDecade;
  #first;
  #summary;
  #onChange;

  /** @param {Row[]} rows @param {Summary} summary @param {() => void} onChange */
  constructor(rows, summary, onChange) {
    this.#summary = summary;
    this.#onChange = onChange;
    const decades = Int8Array.from(rows, ({ total }) => Math.log10(Math.max(1, total))).sort();
    // The few quickest share the first bucket, so that they do not squeeze the rest.
    const [low, high] = [decades[Math.floor(rows.length / 100)], decades[rows.length - 1] + 1];
    this.#perDecade = Math.min(24, Math.floor(MOST_BUCKETS / (high - low)));
    this.#first = low * this.#perDecade;
    this.#counts = Array.from({ length: (high - low) * this.#perDecade }, () => 0);
    this.#buttons = this.#counts.map((_, bucket) => this.#button(bucket));
    fill(this.#bars, this.#buttons);
    addEventListener('pointerup', () => (this.#anchor = undefined));

    const steps = high - low > 2 ? [1] : [1, 2, 5];
    const ticks = Array.from({ length: high - low }, (_, at) => steps.map((step) => step * 10 ** (low + at))).flat();
    const label = (/** @type {number} */ nanos) =>
      el('span', { style: `left: ${cssPercent((Math.log10(nanos) - low) / (high - low))}` }, roundTime(nanos));
    this.element = el('div', { class: 'histogram' }, this.#bars, el('div', { class: 'axis' }, ...ticks.map(label)));
  }

  /** @param {number} bucket */
  #button(bucket) {
    const focus = (/** @type {number} */ other) => this.#buttons[other]?.focus();
    const isOnlyChoice = () => this.#range?.every((end) => end === bucket);
    const toggle = () => this.choose(isOnlyChoice() ? undefined : [bucket, bucket]);
    return el('button', {
      type: 'button',
      tabindex: bucket === 0 ? 0 : -1,
      ...withTip(() => `${this.#describe(bucket)}\nClick or drag to show only these.`),
      pointerdown: () => {
        this.#anchor = bucket;
        toggle();
      },
      pointerenter: () => this.#anchor === undefined || this.choose([Math.min(this.#anchor, bucket), Math.max(this.#anchor, bucket)]),
      keydown: onKeys({ ArrowLeft: () => focus(bucket - 1), ArrowRight: () => focus(bucket + 1), Enter: toggle, ' ': toggle }),
    });
  }

  /** @param {Row} row */
  #bucketOf({ total }) {
    return Math.max(0, Math.floor(Math.log10(total) * this.#perDecade) - this.#first);
  }

  /** @param {number} from @param {number} to */
  #limits(from, to) {
    return [from, to + 1].map((bucket) => time(bucket && 10 ** ((bucket + this.#first) / this.#perDecade))).join(' to ');
  }

  /** @param {number} bucket */
  #describe(bucket) {
    return `${this.#limits(bucket, bucket)}: ${count(this.#counts[bucket])}`;
  }

  /** The chosen times in words, if there are any. */
  get choice() {
    return this.#range && this.#limits(...this.#range);
  }

  /** @param {[number, number] | undefined} range */
  choose(range) {
    this.#range = range;
    this.#onChange();
  }

  /** @param {Row} row */
  admits(row) {
    return !this.#range || (this.#range[0] <= this.#bucketOf(row) && this.#bucketOf(row) <= this.#range[1]);
  }

  /** @param {Row[]} rows */
  show(rows) {
    const { shares } = this.#summary;
    const splits = this.#counts.fill(0).map(() => shares.map(() => 0));
    for (const row of rows) {
      const bucket = this.#bucketOf(row);
      this.#counts[bucket]++;
      row.split.forEach((nanos, share) => (splits[bucket][share] += nanos));
    }
    const highest = Math.max(1, ...this.#counts);
    this.#bars.classList.toggle('narrowed', Boolean(this.#range));
    this.#buttons.forEach((button, bucket) => {
      // By the root, and with a floor, so that one slow request among thousands shows.
      const height = this.#counts[bucket] && Math.max(0.06, Math.sqrt(this.#counts[bucket] / highest));
      const part = (/** @type {number} */ nanos, /** @type {number} */ share) =>
        nanos > 0 && el('span', { class: shares[share], style: `height: ${cssPercent((height * nanos) / sum(splits[bucket]))}` });
      fill(button, splits[bucket].map(part));
      button.ariaLabel = this.#describe(bucket);
      button.ariaPressed = String(Boolean(this.#range && this.#range[0] <= bucket && bucket <= this.#range[1]));
    });
  }
}
