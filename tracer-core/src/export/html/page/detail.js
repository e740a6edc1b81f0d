// One request: where its time went, its waterfall and its call tree.

import { el, facts, fill, swatch, withTip } from './dom.js';
import { loadCalls, placeIfNameless } from './data.js';
import { aroundRequest, wholeFlow } from './focus.js';
import { CallTree } from './tree.js';
import { Waterfall } from './waterfall.js';
import { percent, shareName, sum, time } from './words.js';

/** @import { Call, Row, Summary } from './data.js' */

/** @param {Row} row @param {Summary} summary */
function sharesOf({ split }, summary) {
  return summary.shares.map((share, at) => ({ share, nanos: split[at] })).filter(({ nanos }) => nanos > 0);
}

/** @param {Row} row @param {Summary} summary @param {string} [size] */
export function splitBar(row, summary, size = '') {
  const shares = sharesOf(row, summary);
  const words = () => ['Where the time went', ...shares.map(({ share, nanos }) => `${shareName(share, summary)} ${time(nanos)}`)].join('\n');
  const parts = shares.map(({ share, nanos }) => el('span', { class: share, style: `flex: ${nanos}` }));
  return el('div', { class: `split ${size}`, ...withTip(words) }, ...parts);
}

/** @param {Row} row @param {Summary} summary @param {number} elapsed */
function legend(row, summary, elapsed) {
  const items = sharesOf(row, summary).map(({ share, nanos }) => {
    const figures = `${shareName(share, summary)} ${time(nanos)} `;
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
  #showsWholeFlow = false;
  #summary;

  /** @param {Summary} summary */
  constructor(summary) {
    this.#summary = summary;
  }

  /** @param {string} words */
  say(words) {
    this.#row = undefined;
    fill(this.element, [el('p', { class: 'empty' }, words)]);
  }

  /** @param {Row} row */
  async show(row) {
    this.#row = row;
    const calls = await loadCalls(row, this.#summary);
    if (this.#row === row) this.#draw(row, calls);
  }

  /** @param {Row} row @param {Call[]} calls */
  #draw(row, calls) {
    const [summary, own] = [this.#summary, calls[row.place[3]]];
    const { http, remark } = own.traits;
    const near = http ? aroundRequest(calls, own) : wholeFlow(calls, own);
    const focus = this.#showsWholeFlow ? wholeFlow(calls, own) : near;
    /** @type {CallTree} */
    const tree = new CallTree(focus, (chosen) => waterfall.mark(chosen));
    const waterfall = new Waterfall(focus, summary, (call) => tree.reveal(call));
    const caller = row.caller === null ? undefined : summary.functions[row.caller];
    const click = () => {
      this.#showsWholeFlow = !this.#showsWholeFlow;
      this.#draw(row, calls);
      /** @type {?HTMLElement} */ (this.element.querySelector('[aria-pressed]'))?.focus();
    };
    const widen = near.calls.length < calls.length && el('button', { type: 'button', 'aria-pressed': this.#showsWholeFlow, click }, 'Whole flow');

    fill(this.element, [
      el('div', { class: 'strip' }, el('h1', { class: 'grow' }, row.name), widen, copyButton()),
      facts([
        ['Total', el('strong', {}, time(row.total))],
        ['Status', http && statusOf(row)],
        ['Note', remark && el('span', { class: 'bad' }, remark)],
        ['Caller', caller && el('a', { href: `#function=${caller.id}` }, caller.short + placeIfNameless(caller))],
        ['Trigger', near.calls[0].traits.trigger],
        ['Start', time(row.start)],
        ['Request', http && String(row.id)],
        ['Flow', String(row.flow)],
        ['To', row.origin],
        ['Link', linkInWords(own)],
        ['Trace', http?.trace],
      ]),
      splitBar(row, summary, 'large'),
      legend(row, summary, near.end - near.start),
      el('div', { class: 'strip ruled' }, el('h2', { class: 'grow' }, 'Waterfall'), el('span', { class: 'faint' }, 'Drag to zoom'), waterfall.resetButton),
      waterfall.element,
      el('div', { class: 'strip ruled' }, el('h2', { class: 'grow' }, 'Call tree'), el('button', { type: 'button', click: () => tree.openAll() }, 'Expand all')),
      tree.element,
    ]);
    tree.markHeaviest();
  }
}
