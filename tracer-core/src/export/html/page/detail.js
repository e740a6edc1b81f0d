// One request: where its time went, its waterfall and its call tree.

import { el, facts, fill, swatch, withTip } from './dom.js';
import { loadCalls, placeIfNameless } from './data.js';
import { aroundRequest, wholeFlow } from './focus.js';
import { CallTree } from './tree.js';
import { Waterfall } from './waterfall.js';
import { isPage, percent, shareName, sum, time } from './words.js';

/** @import { Call, Row, Summary } from './data.js' */

/** @typedef {{split: number[], process?: number}} Spent A sum has no process. */

/** So many keep their zoom and their open lines. */
const REMEMBERED = 20;

/** @param {Spent} row @param {Summary} summary */
function sharesOf({ split, process }, summary) {
  const isOfPage = process === undefined ? summary.actions.length > 0 : isPage(process, summary);
  return summary.shares.map((share, at) => ({ share, name: shareName(share, isOfPage), nanos: split[at] })).filter(({ nanos }) => nanos > 0);
}

/** @param {{split: import('./data.js').Split}} sums @param {Summary} summary @returns {Spent} */
export function spentBy({ split }, { shares }) {
  return { split: shares.map((share) => split[`${share}_ns`]) };
}

/** @param {Spent} row @param {Summary} summary @param {string} [size] */
export function splitBar(row, summary, size = '') {
  const shares = sharesOf(row, summary);
  const words = () => ['Where the time went', ...shares.map(({ name, nanos }) => `${name} ${time(nanos)}`)].join('\n');
  const parts = shares.map(({ share, nanos }) => el('span', { class: share, style: `flex: ${nanos}` }));
  return el('div', { class: `split ${size}`, ...withTip(words) }, ...parts);
}

/** @param {Spent} row @param {Summary} summary @param {number} elapsed */
function legend(row, summary, elapsed) {
  const items = sharesOf(row, summary).map(({ share, name, nanos }) => {
    const figures = `${name} ${time(nanos)} `;
    const attributes = { class: nanos === Math.max(...row.split) ? 'most' : undefined };
    return el('li', attributes, swatch(share), figures, el('span', { class: 'faint' }, percent(nanos, sum(row.split))));
  });
  const overlap = sum(row.split) > 1.05 * elapsed && el('li', { class: 'faint' }, 'Some of these ran at the same time.');
  return el('ul', { class: 'legend', 'aria-label': 'Where the time went' }, ...items, overlap);
}

/** @param {Row} row */
export function statusOf({ status, failed }) {
  return el('span', { class: failed || (status ?? 0) >= 400 ? 'bad' : undefined }, String(status ?? (failed ? 'failed' : '–')));
}

/** @param {Call} call */
function linkInWords({ traits: { http, share } }) {
  if (!http?.origin) return http && 'its client was not traced, or not linked';
  return http.link ? `by ${http.link}` : share === 'client' ? 'answered from the cache' : 'no server call is known to be its own';
}

function copyButton() {
  const button = el('button', { type: 'button' }, 'Copy link');
  button.addEventListener('click', async () => {
    const copied = await navigator.clipboard?.writeText(location.href).then(() => true, () => false);
    button.textContent = copied ? 'Copied' : 'Copy it from the address bar';
  });
  return button;
}

export class Detail {
  element = el('section', { class: 'pane', 'aria-label': 'Details' });
  /** @type {Row | undefined} */ #row;
  /** @type {Map<string, Element[]>} By row, whether it is whole, and function. */
  #drawn = new Map();
  #onWiden;
  #summary;

  /** @param {Summary} summary @param {() => void} onWiden */
  constructor(summary, onWiden) {
    this.#onWiden = onWiden;
    this.#summary = summary;
  }

  /** @param {string} words */
  say(words) {
    this.#row = undefined;
    fill(this.element, [el('p', { class: 'empty' }, words)]);
  }

  /** @param {Row} row @param {boolean} isWhole @param {number} fn The id of the function whose line is wanted, or 0. */
  async show(row, isWhole, fn) {
    this.#row = row;
    const key = `${row.id} ${isWhole} ${fn}`;
    const calls = this.#drawn.has(key) ? undefined : await loadCalls(row, this.#summary);
    if (this.#row !== row) return;
    const widens = document.activeElement?.matches('.widen');
    if (calls) this.#draw(row, calls, isWhole, fn);
    else if (!this.#drawn.get(key)?.every((it) => it.parentNode === this.element)) fill(this.element, this.#drawn.get(key) ?? []);
    this.#drawn.delete(key);
    this.#drawn.set(key, [...this.element.children]);
    if (this.#drawn.size > REMEMBERED) this.#drawn.delete([...this.#drawn.keys()][0]);
    if (widens) /** @type {?HTMLElement} */ (this.element.querySelector('.widen'))?.focus();
  }

  /** @param {Row} row @param {Call[]} calls @param {boolean} isWhole @param {number} fn */
  #draw(row, calls, isWhole, fn) {
    const [summary, own] = [this.#summary, calls[row.place[3]]];
    const { http, remark } = own.traits;
    const near = http ? aroundRequest(calls, own) : wholeFlow(calls, own);
    const focus = isWhole ? wholeFlow(calls, own) : near;
    /** @type {CallTree} */
    const tree = new CallTree(focus, (chosen) => waterfall.mark(chosen));
    const waterfall = new Waterfall(focus, summary, (call) => tree.reveal(call));
    const caller = row.caller === null ? undefined : summary.functions[row.caller];
    const action = isWhole && summary.actions.find(({ flow }) => flow === row.flow);
    const spent = action ? spentBy(action, summary) : row;
    const widen = near.calls.length < calls.length && el('button', { type: 'button', class: 'widen', 'aria-pressed': isWhole, click: this.#onWiden }, 'Whole flow');

    fill(this.element, [
      el('div', { class: 'strip' }, el('h1', { class: 'grow' }, (isWhole && row.trigger) || row.name), widen, copyButton()),
      facts([
        ['Whole flow', isWhole && el('strong', {}, time(focus.end - focus.start))],
        [isWhole ? row.name : 'Total', el('strong', {}, time(row.total))],
        ['Status', http && statusOf(row)],
        ['Note', remark && el('span', { class: 'bad' }, `${remark} ${own.traits.exception ?? ''}`)],
        ['Caller', caller && el('a', { href: `#function=${caller.id}` }, caller.short + placeIfNameless(caller))],
        ['Trigger', !isWhole && (row.trigger ?? near.calls[0].traits.trigger)],
        ['Start', time(row.start)],
        ['Request', http && String(row.id)],
        ['Flow', String(row.flow)],
        ['To', row.origin],
        ['Link', linkInWords(own)],
        ['Trace', http?.trace],
      ]),
      splitBar(spent, summary, 'large'),
      legend(spent, summary, focus.end - focus.start),
      el('div', { class: 'strip ruled' }, el('h2', { class: 'grow' }, 'Waterfall'), el('span', { class: 'faint' }, 'Drag to zoom'), waterfall.resetButton),
      waterfall.element,
      el('div', { class: 'strip ruled' }, el('h2', {}, 'Call tree'), ...tree.finder.elements, el('button', { type: 'button', click: () => tree.openAll() }, 'Expand all')),
      tree.element,
    ]);
    if (!fn || !tree.showFunction(fn)) tree.showHeaviest(summary.shares[spent.split.indexOf(Math.max(...spent.split))]);
  }
}
