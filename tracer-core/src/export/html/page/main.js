// The tabs, the address, the theme, and the keys that work everywhere.

import { byId, el, fill, onKeys } from './dom.js';
import { aboutView, gapsOf } from './about.js';
import { addressOf } from './address.js';
import { loadPaths, loadRows, loadSummary } from './data.js';
import { flameView } from './flame.js';
import { functionsView } from './functions.js';
import { listView } from './list.js';
import { whyView } from './why.js';
import { counted, time } from './words.js';

/** @import { Summary } from './data.js' */
/** @typedef {{element: HTMLElement, open: (id: string, asked: URLSearchParams) => unknown}} View */
/** @typedef {{name: string, title: string, make: () => Promise<View>, view?: Promise<View>}} Tab */

/** @param {'request' | 'flow'} noun @param {Summary} summary @returns {Promise<View>} */
async function loadList(noun, summary) {
  const rows = await loadRows(noun);
  const words = noun === 'request' ? 'This trace has no requests.' : 'Every flow of this trace has a request.';
  return rows.length ? listView(rows, noun, summary) : { element: el('p', { class: 'empty' }, words), open() {} };
}

/** @param {Summary} summary @returns {Tab[]} */
function tabsOf(summary) {
  /** @type {Tab[]} */
  const lists = [
    { name: 'why', title: 'Why', make: async () => whyView(summary) },
    { name: 'request', title: 'Requests', make: () => loadList('request', summary) },
    { name: 'flow', title: 'Other flows', make: () => loadList('flow', summary) },
  ];
  return [
    ...(summary.isProfile ? [] : lists),
    { name: 'flame', title: 'Flame graph', make: async () => flameView(await loadPaths(), summary) },
    { name: 'function', title: 'Functions', make: async () => functionsView(summary) },
    { name: 'about', title: 'About', make: async () => aboutView(summary) },
  ];
}

/** The address of a flow: of the request that is asked for, or else of all of it. @param {URLSearchParams} asked */
async function addressOfFlow(asked) {
  const [flow, request, at] = ['open', 'request', 'at'].map((name) => asked.get(name));
  if (request) return addressOf({ request, at });
  const [longest] = (await loadRows('request')).filter((row) => String(row.flow) === flow).sort((a, b) => b.total - a.total);
  if (longest) return addressOf({ request: longest.id, whole: 1, at });
  return addressOf({ flow: (await loadRows('flow')).find((row) => String(row.flow) === flow)?.id ?? 0, at });
}

/** @param {Tab[]} tabs @param {Summary} summary */
async function route(tabs, { counts, findings, actions, routes }) {
  const { hash } = location;
  const asked = new URLSearchParams(hash.slice(1));
  const [[name, id] = ['', '']] = asked;
  if (name === 'open') return location.replace(await addressOfFlow(asked));
  const first = findings.length + actions.length + routes.length ? 'why' : counts.requests ? 'request' : counts.calls ? 'flow' : 'about';
  const tab = tabs.find((it) => it.name === name) ?? tabs.find((it) => it.name === first) ?? tabs[0];
  tabs.forEach((it, at) => (byId('tabs').children[at].ariaCurrent = it === tab ? 'page' : null));
  const view = await (tab.view ??= tab.make());
  if (location.hash !== hash) return;
  byId('tip').hidden = true;
  if (!view.element.isConnected) fill(byId('view'), [view.element]);
  await view.open(id, asked);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  dataset.theme = isDark ? 'light' : 'dark';
}

/** @param {unknown} error */
function showFailure(error) {
  fill(byId('view'), [el('p', { class: 'empty bad' }, `The report cannot be shown. It may be damaged, or the browser too old. (${error})`)]);
}

async function main() {
  const summary = await loadSummary();
  const [tabs, gaps] = [tabsOf(summary), gapsOf(summary).length];
  document.title = `${summary.title} – ajaxtrace`;
  byId('gist').textContent = [summary.title, time(summary.duration), counted(summary.counts.calls, summary.isProfile ? 'sample' : 'call')].join(' · ');
  Object.assign(byId('gaps'), { hidden: gaps === 0, textContent: counted(gaps, 'warning') });
  fill(byId('tabs'), tabs.map(({ name, title }, at) => el('a', { href: `#${name}`, title: `Key ${at + 1}` }, title)));
  byId('theme').addEventListener('click', switchTheme);

  const keydown = onKeys({
    ...Object.fromEntries(tabs.map(({ name }, at) => [at + 1, () => (location.hash = name)])),
    '?': () => (location.hash = 'about'),
    '/': () => document.querySelector('input')?.select(),
    f: () => [...document.querySelectorAll('input')].at(-1)?.select(),
    t: switchTheme,
  });
  addEventListener('keydown', (event) => event.target instanceof HTMLInputElement || keydown(event));
  addEventListener('hashchange', () => route(tabs, summary));
  await route(tabs, summary);
}

addEventListener('unhandledrejection', ({ reason }) => showFailure(reason));
main();
