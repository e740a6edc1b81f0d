// What the trace is of, what it lacks, and the keys.

import { el } from './dom.js';
import { count, counted, time } from './words.js';

/** @import { Child } from './dom.js' */
/** @import { Summary } from './data.js' */
/** @import { View } from './main.js' */

const KINDS_OF_REQUEST = ['linked from a client to its server', 'seen only in a server', 'answered from a cache', 'seen only in a client'];

const KEYS = [
  ['1 to 6', 'Switch views'],
  ['/', 'Search. Every word must match, and #7 matches only an id'],
  ['f', 'Find in the call tree. Enter goes to the next match'],
  ['↑ ↓ j k Home End', 'Move in a list or a tree'],
  ['← → *', 'Close, open, and open all beneath, in the call tree'],
  ['Enter', 'From the list to the call tree, and from there to the function'],
  ['+ - ← → Esc', 'Zoom and pan the waterfall'],
  ['↑ ↓ j k ← → Enter Esc n', 'Move, zoom and go to the next match in the flame graph'],
  ['t', 'Light or dark'],
  ['?', 'This page'],
];

/** @param {string[]} header @param {Child[][]} rows */
function plainTable(header, rows) {
  const cells = (/** @type {'th' | 'td'} */ tag, /** @type {Child[]} */ row) => el('tr', {}, ...row.map((cell) => el(tag, {}, cell)));
  return el('table', {}, cells('th', header), ...rows.map((row) => cells('td', row)));
}

/** @param {string} title @param {Child[]} paragraphs */
function chapter(title, paragraphs) {
  const given = paragraphs.filter(Boolean).map((paragraph) => el('p', {}, paragraph));
  return given.length > 0 && el('section', {}, el('h2', {}, title), ...given);
}

/** Everything that makes the report less than the whole. @param {Summary} summary */
export function gapsOf({ counts, isFiltered, warnings, skipped }) {
  return [
    ...(counts.calls ? [] : ['There are no calls: nothing that was selected ran, or the filters left none.']),
    ...(isFiltered ? ['It was exported with filters, so calls may be missing, or their times compensated.'] : []),
    ...warnings,
    ...skipped.map(({ name, reason }) => `Skipped ${name}: ${reason}`),
  ];
}

/** @param {Summary} summary @returns {View} */
export function aboutView(summary) {
  const { counts } = summary;
  const processes = summary.processes.map((it) =>
    [`${it.name} ${it.pid}`, it.host, `${it.runtime} ${it.version}`, time(it.probe_cost_ns), it.selected]);
  const element = el(
    'div',
    { class: 'about', tabindex: -1 },
    chapter('Trace', [
      `${summary.title}: ${time(summary.duration)} from ${summary.started.slice(0, 19).replace('T', ' ')} UTC, exported by ${summary.creator}.`,
      summary.samples > 0 && `${counted(summary.samples, 'sample')} in all${summary.isProfile ? '' : ', which an export with --samples shows'}.`,
      !summary.isProfile && `${counted(counts.flows, 'flow')}, ${counted(counts.calls, 'call')} and ${counted(counts.requests, 'request')}.`,
      counts.requests > 0 && `Of the requests, ${summary.requests.flatMap((number, at) => (number ? `${count(number)} ${KINDS_OF_REQUEST[at]}` : [])).join('; ')}.`,
    ]),
    chapter('What it lacks', gapsOf(summary)),
    chapter('Clocks', summary.clocks),
    el('h2', {}, 'Processes'),
    plainTable(['Process', 'Host', 'Runtime', 'Cost a call', 'Selected'], processes),
    chapter('Times', [
      'Inclusive runs from a call\'s entry to its final return. Exclusive is the time for which it was the innermost traced call on its thread.',
      'A request\'s total lasts until its reply is complete. Where its time went also counts the JavaScript that made it and took its reply.',
      '~ and stripes mark estimates: hot, tiny calls were counted exactly, but not each timed.',
      summary.probeCost > 0 && `The probes' own cost is about ${time(summary.probeCost)} in all.`,
    ]),
    el('h2', {}, 'Keys'),
    plainTable(['Key', 'Does'], KEYS.map(([key, does]) => [el('kbd', {}, key), does])),
  );
  return { element, open: () => element.focus() };
}
