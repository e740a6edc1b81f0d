// Exclusive time by call path, across requests and threads, with the roots at the top.

import { cssPercent, el, fill, onKeys, swatch, withTip } from './dom.js';
import { showInAddress } from './address.js';
import { placeIfNameless } from './data.js';
import { finder, textOfFunction } from './search.js';
import { counted, percent, shareName, shareOfKind, time } from './words.js';

/** @import { Fn, Path, Summary } from './data.js' */
/** @import { View } from './main.js' */
/** @typedef {{fn?: Fn, parent?: Frame, children: Frame[], calls: number, own: number, total: number}} Frame */

/** Of the width. A narrower frame is drawn only once it has been zoomed towards. */
const NARROWEST_FRAME = 0.001;
/** A match is zoomed towards until it is this wide. */
const READABLE = 0.1;
const CONTAINER = /** @type {Fn} */ ({ id: 0, kind: 'lib', name: 'Container and other untraced code', short: 'Container and other untraced code' });

/** The first is the root, and each follows its parent. @param {Path[]} paths @param {Summary} summary */
function buildFrames(paths, summary) {
  /** @type {Frame[]} */
  const frames = [{ children: [], calls: 0, own: 0, total: 0 }];
  for (const [above, fn, calls, own] of paths) {
    frames.push({ fn: summary.functions[fn], parent: frames[(above ?? -1) + 1], children: [], calls, own, total: own });
  }
  paths.forEach(([, , , , own], at) => own > 0 && frames.push({ fn: CONTAINER, parent: frames[at + 1], children: [], calls: 0, own, total: own }));
  for (const frame of frames.toReversed()) {
    frame.children.sort((a, b) => b.total - a.total);
    if (frame.parent && frame.total > 0) {
      frame.parent.total += frame.total;
      if (summary.isProfile) frame.parent.calls += frame.calls;
      frame.parent.children.push(frame);
    }
  }
  return frames;
}

/** @param {Frame[]} frames @param {Summary} summary */
function colourKey(frames, { isProfile }) {
  const used = new Set(frames.flatMap(({ fn, total }) => (fn && total > 0 ? shareOfKind(fn) : [])));
  const name = (/** @type {string} */ share) => ({ syscalls: 'Syscalls', server: 'Java', library: isProfile ? 'Native code' : 'Libraries' })[share] ?? shareName(share);
  return el('ul', { class: 'legend' }, ...[...used].map((share) => el('li', {}, swatch(share), name(share))));
}

/** @param {Path[]} paths @param {Summary} summary @returns {View} */
export function flameView(paths, summary) {
  const frames = buildFrames(paths, summary);
  const [root] = frames;
  const all = summary.isProfile ? 'All samples' : 'All flows';
  let [zoomed, chosen] = [root, root];
  /** @type {Set<Fn | undefined> | undefined} */
  let found;
  const track = el('div', { class: 'track' });
  const status = el('div', { class: 'strip ruled', role: 'status' });
  const matched = el('span', { class: 'faint' });
  const reset = el('button', { type: 'button', click: () => (graph.focus(), zoom(root)) }, 'Zoom out');

  const figures = (/** @type {Frame} */ { fn, total, own, calls }) =>
    `${time(total)} (${percent(total, root.total)})${fn?.id ? `, ${time(own)} exclusive, ${counted(calls, summary.isProfile ? 'sample' : 'call')}` : ''}`;

  /** @param {Frame} frame @param {number} depth @param {number} left @param {number} width */
  function box(frame, depth, left, width) {
    const { fn } = frame;
    const classes = ['box', fn ? shareOfKind(fn) : 'unlinked', frame === chosen && 'chosen', found && !found.has(fn) && 'dim'];
    const style = `left: ${cssPercent(left)}; width: ${cssPercent(width)}; top: calc(${depth} * var(--step))`;
    const words = () => `${fn?.name ?? all} ${fn?.location ?? ''}\n${figures(frame)}`;
    const attributes = { class: classes.filter(Boolean).join(' '), style, click: () => zoom(frame), ...withTip(words) };
    const label = width > 0.02 && (fn ? fn.short + placeIfNameless(fn) : all);
    return el('div', attributes, label, width > 0.12 && el('span', { class: 'figure' }, time(frame.total)));
  }

  function draw() {
    const above = [];
    for (let frame = zoomed.parent; frame; frame = frame.parent) above.unshift(frame);
    const boxes = above.map((frame, depth) => box(frame, depth, 0, 1));
    const waiting = [{ frame: zoomed, depth: above.length, left: 0 }];
    for (const { frame, depth, left } of waiting) {
      boxes.push(box(frame, depth, left, frame === zoomed ? 1 : frame.total / zoomed.total));
      let next = left;
      for (const child of frame.children.filter(({ total }) => total >= NARROWEST_FRAME * zoomed.total)) {
        waiting.push({ frame: child, depth: depth + 1, left: next });
        next += child.total / zoomed.total;
      }
    }
    track.style.height = `calc(${waiting[waiting.length - 1].depth + 1} * var(--step))`;
    fill(track, boxes);
    track.querySelector('.chosen')?.scrollIntoView({ block: 'nearest' });
    reset.hidden = zoomed === root;
    const name = chosen.fn?.id ? el('a', { class: 'clip', href: `#function=${chosen.fn.id}` }, chosen.fn.name) : (chosen.fn?.name ?? all);
    const help = 'A frame is as wide as its exclusive time and all beneath it. Click to zoom.';
    fill(status, [name, el('span', { class: 'grow' }, figures(chosen)), el('span', { class: 'faint clip' }, help)]);
  }

  /** @param {Frame} frame */
  function zoom(frame) {
    [zoomed, chosen] = [frame, frame];
    draw();
    remember(true);
  }

  /** @param {boolean} [isStep] */
  function remember(isStep) {
    showInAddress({ flame: frames.indexOf(zoomed) || '', q: search.box.value }, isStep);
  }

  /** @param {Frame | undefined} frame */
  function move(frame) {
    if (!frame) return;
    const leavesZoom = chosen === zoomed && frame.parent !== chosen;
    if (leavesZoom || frame.total < NARROWEST_FRAME * zoomed.total) zoomed = frame;
    chosen = frame;
    draw();
  }

  const sibling = (/** @type {number} */ step) => chosen.parent?.children[chosen.parent.children.indexOf(chosen) + step];
  const keydown = onKeys({
    ArrowDown: () => move(chosen.children[0]),
    ArrowUp: () => move(chosen.parent),
    j: () => move(chosen.children[0]),
    k: () => move(chosen.parent),
    n: () => search.step(1),
    ArrowLeft: () => move(sibling(-1)),
    ArrowRight: () => move(sibling(1)),
    Enter: () => zoom(chosen),
    Escape: () => zoom(root),
  });
  const graph = el('div', { class: 'flame', role: 'group', 'aria-label': 'Flame graph', tabindex: 0, keydown }, track);
  /** The outermost frames that match, the widest first. @param {import('./search.js').Matcher | undefined} matches */
  function find(matches) {
    found = matches && new Set([CONTAINER, ...summary.functions].filter((fn) => matches(textOfFunction(fn), [fn.id])));
    const within = new Set();
    for (const frame of frames) if (found?.has(frame.fn) || within.has(frame.parent)) within.add(frame);
    const outermost = frames.filter((frame) => frame.total > 0 && within.has(frame) && !within.has(frame.parent));
    const nanos = outermost.reduce((sum, { total }) => sum + total, 0);
    matched.textContent = found ? `${time(nanos)} (${percent(nanos, root.total)}) in or beneath these` : '';
    draw();
    remember();
    return outermost.sort((a, b) => b.total - a.total);
  }

  const search = finder('Find by name, URL, file, kind or id  ( / )', find, (frame) => {
    zoomed = chosen = frame;
    while (zoomed.parent && frame.total >= READABLE * zoomed.parent.total) zoomed = zoomed.parent;
    draw();
    remember();
  });
  return {
    element: el('section', { class: 'pane' }, el('div', { class: 'strip' }, ...search.elements, matched, reset), colourKey(frames, summary), graph, status),
    open(id, asked) {
      if (search.box.value !== (asked.get('q') ?? '')) {
        search.box.value = asked.get('q') ?? '';
        search.search();
      }
      const wanted = frames[Number(id)] ?? root;
      if (wanted !== zoomed) zoomed = chosen = wanted;
      draw();
      remember();
      graph.focus();
    },
  };
}
