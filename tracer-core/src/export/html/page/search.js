// One way to search, in every view.

import { el } from './dom.js';

/** @import { Fn } from './data.js' */
/** @typedef {(text: string, ids?: number[]) => boolean} Matcher */

/**
 * Every word must be in the text, or be one of the ids. Of a URL the path counts, as values are masked.
 * @param {string} query @returns {Matcher}
 */
export function matcherOf(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean).map((word) => word.replace(/^https?:\/\/[^/]+(\/[^?#]*).*/, '$1'));
  return (text, ids = []) => {
    const lower = text.toLowerCase();
    return words.every((word) => (/^#\d+$/.test(word) ? ids.includes(Number(word.slice(1))) : lower.includes(word) || ids.includes(Number(word))));
  };
}

/** @param {Fn} fn */
export function textOfFunction({ name, signature, file, location, kind }) {
  return [name, kind === 'wait' && signature, file, location, kind].filter(Boolean).join(' ');
}

/** @param {string} label @param {() => void} onChange */
export function searchBox(label, onChange) {
  return el('input', { type: 'search', placeholder: label, 'aria-label': label, spellcheck: false, input: onChange });
}

/**
 * A search that goes from match to match, by Enter and Shift-Enter.
 * @template T
 * @param {string} label
 * @param {(matches: Matcher | undefined) => T[]} find
 * @param {(match: T) => void} show
 */
export function finder(label, find, show) {
  /** @type {T[]} */
  let found = [];
  let at = 0;
  const tally = el('span', { class: 'faint tally', 'aria-live': 'polite' });
  /** @param {number} by */
  function step(by) {
    at = (at + by + found.length) % found.length || 0;
    tally.textContent = found.length ? `${at + 1} of ${found.length}` : box.value.trim() && 'no match';
    next.hidden = found.length < 2;
    if (found.length) show(found[at]);
  }
  function search() {
    [found, at] = [find(box.value.trim() ? matcherOf(box.value) : undefined), 0];
    step(0);
  }
  const box = searchBox(label, search);
  const next = el('button', { type: 'button', hidden: true, click: () => step(1) }, 'Next');
  box.addEventListener('keydown', (event) => event.key === 'Enter' && step(event.shiftKey ? -1 : 1));
  return { box, search, step, elements: [box, tally, next] };
}
