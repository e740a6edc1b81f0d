// Builds elements. Text only ever becomes a text node, so a traced program's names stay text.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * A function among the attributes listens for the event of that name.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {...Child} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, String(value));
  }
  fill(element, children);
  return element;
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, children) {
  const fragment = new DocumentFragment();
  for (const child of children) if (child) fragment.append(child);
  element.replaceChildren(fragment);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} share */
export function swatch(share) {
  return el('span', { class: `swatch ${share}` });
}

/** @param {Child} text */
export function note(text) {
  return text && el('span', { class: 'note' }, text);
}

/** @param {[string, Child][]} pairs Those without a value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return el('dl', { class: 'facts' }, ...given.map(([name, value]) => el('div', {}, el('dt', {}, name), el('dd', {}, value))));
}

/**
 * Attributes that show some words beside the pointer. The first line is their title.
 * @param {() => string} words
 * @returns {Attributes}
 */
export function withTip(words) {
  const tip = byId('tip');
  return {
    pointermove(/** @type {PointerEvent} */ { clientX, clientY }) {
      tip.textContent = words();
      tip.hidden = false;
      tip.style.left = '0';
      tip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
      tip.style.top = `${clientY + (clientY + tip.offsetHeight + 24 > innerHeight ? -tip.offsetHeight - 8 : 18)}px`;
    },
    pointerleave: () => (tip.hidden = true),
    pointerup: () => (tip.hidden = true),
  };
}

/**
 * A listener that does what its key stands for.
 * @param {Record<string, () => unknown>} actions
 */
export function onKeys(actions) {
  return (/** @type {KeyboardEvent} */ event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key]();
  };
}

/** @param {number} fraction */
export function cssPercent(fraction) {
  return `${(100 * fraction).toFixed(4)}%`;
}

/**
 * Solid for the exclusive time, and pale for the rest of the inclusive.
 * @param {string} share @param {number} exclusive @param {number} inclusive @param {number} whole
 */
export function timeBar(share, exclusive, inclusive, whole) {
  const width = (/** @type {number} */ nanos) => `width: ${cssPercent(Math.max(0, Math.min(1, nanos / whole)))}`;
  const rest = el('span', { class: 'pale', style: width(Math.min(inclusive, whole) - exclusive) });
  return el('div', { class: `split ${share}` }, el('span', { style: width(exclusive) }), rest);
}

/** Its end stays in sight, as that is where URLs differ. @param {string} text */
export function keepingEnd(text) {
  const letters = [...text];
  const cut = Math.max(0, letters.length - 12);
  return el('span', { class: 'ends', title: text }, el('span', {}, letters.slice(0, cut).join('')), el('span', {}, letters.slice(cut).join('')));
}
