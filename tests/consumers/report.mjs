// report.mjs SCENE REPORT JSON. Uses the report as a person would, and checks it by the JSON export.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { visit, withPage } from './browser.mjs';

/** @typedef {import('./browser.mjs').Page} Page */
/** @typedef {Record<'id' | 'parent' | 'function' | 'inclusive_ns' | 'exclusive_ns' | 'status', number> & Record<'kind' | 'name', string>} Call */

const [scene, report, json] = process.argv.slice(2);
/** @type {{calls: Call[], functions: (Call & {calls: number})[]}} */
const { calls, functions } = JSON.parse(readFileSync(json, 'utf8'));
const requests = calls.filter(({ kind }) => kind === 'http').sort((a, b) => b.inclusive_ns - a.inclusive_ns);

/** @param {string} start */
const named = (start) => calls.find(({ name }) => name.startsWith(start)) ?? assert.fail(`no ${start}`);
/** In the largest unit in which it does not round to less than 1. @param {number} nanos */
function shown(nanos) {
  const forms = [`${nanos} ns`, `${(nanos / 1e3).toFixed(1)} µs`, `${(nanos / 1e6).toFixed(2)} ms`];
  return forms.find((form) => parseFloat(form) < 1000) ?? `${(nanos / 1e9).toFixed(2)} s`;
}
/** @param {string} table */
const rowsOf = (table) => `[aria-label="${table}"] .window .row`;

/** Waits until some element has all these texts. @param {Page} page @param {string} selector @param {...string} texts */
async function sees(page, selector, ...texts) {
  let found = [''];
  for (const deadline = Date.now() + 20_000; Date.now() < deadline; await sleep(20)) {
    found = await page.locator(selector).allTextContents();
    if (found.some((all) => texts.every((text) => all.includes(text)))) return;
  }
  assert.fail(`no ${selector} has ${JSON.stringify(texts)}, only ${JSON.stringify(found)}`);
}

/** @param {Page} page @param {...string} keys */
async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** @type {Record<string, (page: Page) => Promise<void>>} */
const scenes = {
  async requests(page) {
    const [slowest, next] = requests;
    await sees(page, '.finding', 'Failure in GET /throw');
    await press(page, '2');
    await sees(page, 'h1', slowest.name);
    await sees(page, '[role=status]', `${requests.length} requests`, `slowest ${shown(slowest.inclusive_ns)}`);
    await sees(page, `${rowsOf('List of requests')}:first-child`, slowest.name, shown(slowest.inclusive_ns));
    await sees(page, '[aria-label=Waterfall] [aria-label=Network]', slowest.name);
    await sees(page, '[aria-label=Waterfall] [aria-label=JVM]', 'TruthServlet.pause');
    await sees(page, '[aria-label=Waterfall] [aria-label=Syscalls]', 'futex');
    await sees(page, '[aria-label=Waterfall] [aria-label=Node]', 'Node');
    await sees(page, '.legend .most', 'Sleep');
    await sees(page, `${rowsOf('Call tree')}[aria-selected=true]`, 'futex');
    const servlet = calls.find(({ parent, kind }) => parent === slowest.id && kind === 'java');
    await sees(page, rowsOf('Call tree'), 'TruthServlet.service', shown(servlet?.inclusive_ns ?? 0));
    await sees(page, rowsOf('Call tree'), slowest.name, shown(slowest.inclusive_ns) + shown(slowest.exclusive_ns));

    await page.locator('.waterfall .box', { hasText: 'TruthServlet.pause' }).click();
    await sees(page, `${rowsOf('Call tree')}[aria-selected=true]`, 'TruthServlet.pause');
    const axis = await page.locator('.waterfall .axis').textContent();
    await page.locator('.waterfall').press('+');
    assert.notEqual(await page.locator('.waterfall .axis').textContent(), axis);
    await page.getByRole('button', { name: 'Zoom out' }).click();
    assert.equal(await page.locator('.waterfall .axis').textContent(), axis);

    await page.getByRole('grid', { name: 'List of requests' }).press('ArrowDown');
    await sees(page, '.facts', `Request${next.id}Flow`);
    assert.ok(page.url().endsWith(`#request=${next.id}`));
    await page.getByRole('button', { name: 'Total' }).click();
    await sees(page, `${rowsOf('List of requests')}:first-child`, requests[requests.length - 1].name);

    await page.locator('.buckets button:has(span)').last().click();
    await sees(page, '[role=status]', `of ${requests.length} requests`, `slowest ${shown(slowest.inclusive_ns)}`);
    await page.getByRole('button', { name: '×' }).click();
    // A tab takes the focus when it opens, which is some time after its key.
    const list = page.getByRole('grid', { name: 'List of requests' });
    await press(page, '3');
    await list.waitFor({ state: 'detached' });
    await press(page, '2');
    await list.waitFor();
    await sees(page, 'h1', 'GET');
    await press(page, '/');
    await page.keyboard.type('THROW 500');
    await sees(page, '[role=status]', `1 of ${requests.length} requests`);
    await sees(page, rowsOf('Call tree'), 'TruthServlet.service', 'threw');
  },

  async links(page) {
    const read = named('GET /read');
    await page.goto('about:blank');
    await visit(page, report, `#request=${read.id}`);
    await sees(page, `${rowsOf('List of requests')}[aria-selected=true]`, read.name);
    await sees(page, '.legend', 'Disk');
    await visit(page, report, '#request=0');
    await sees(page, '.empty', 'no request 0');

    await visit(page, report, `#request=${named('GET /many').id}`);
    await sees(page, 'h1', 'GET /many');
    await press(page, 'Enter', 'Home', '*');
    assert.equal(await page.locator(`${rowsOf('Call tree')}[aria-expanded=false]`).count(), 0);
    await page.locator('.waterfall .box.estimate.server').first().dispatchEvent('click');
    await sees(page, rowsOf('Call tree'), 'TruthServlet.step', '×5,000', '~');
    await page.locator(rowsOf('Call tree'), { hasText: 'TruthServlet.many' }).click();
    await press(page, 'Enter');
    await sees(page, 'h1', 'truth.TruthServlet.many');
    await sees(page, rowsOf('Callees'), 'TruthServlet.step', '5,000');
    await page.getByRole('link', { name: 'TruthServlet.service' }).click();
    await sees(page, '.facts', `Calls${functions.find(({ name }) => name.endsWith('.service'))?.calls}Inclusive`);
    await sees(page, rowsOf('Callers'), 'GET /jitter');
    await page.goBack();
    await sees(page, 'h1', 'truth.TruthServlet.many');

    await press(page, '4');
    await sees(page, '[role=status]', 'All flows');
    const figure = async (/** @type {string} */ selector) => {
      const [, number, unit] = (await page.locator(selector).textContent())?.match(/([\d.]+) (m?s) \(/) ?? [];
      return Number(number) * (unit === 's' ? 1e9 : 1e6);
    };
    const whole = await figure('[role=status]');
    await page.getByRole('searchbox').fill('container and');
    const traced = functions.reduce((sum, { exclusive_ns }) => sum + exclusive_ns, 0);
    assert.ok(Math.abs(whole - (await figure('.strip:has(input) > .faint:not(.tally)')) - traced) < 6e6);
    await page.getByRole('searchbox').fill('');
    await page.locator('.flame').press('Escape');
    await page.locator('.flame .box', { hasText: 'GET /sleep' }).click();
    await press(page, 'ArrowDown');
    await sees(page, '[role=status]', 'truth.TruthServlet.service', '1 call');

    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await page.emulateMedia({ colorScheme: 'dark' });
    assert.notEqual(await background(), light);
    await press(page, 't');
    assert.equal(await background(), light);
  },

  async odd(page) {
    const hostile = ['</script><img src=x onerror=alert(1)>', '\\u{1b}[31m', '\\u{a}', '\\u{202e}', ';😀\ufffd'];
    await sees(page, '.why', ...hostile);
    await press(page, '2');
    await sees(page, 'h1', ...hostile);
    await sees(page, '.legend', 'Browser', 'Network and queues', 'Server', 'Database', 'Disk');
    await sees(page, '[aria-label=Waterfall] [aria-label=Database]', 'select');
    await sees(page, '[aria-label=Waterfall] [aria-label=Network]', 'POST /stock');
    await sees(page, '[aria-label=Waterfall] [aria-label=JVM]', 'on web', 'Audit.write');
    await sees(page, '[aria-label=Waterfall] [aria-label=JVM]', 'on stock', 'Stock.doPost');
    await sees(page, rowsOf('Call tree'), 'read(', ...hostile);
    await sees(page, '#gaps', '2 warnings');
    for (const [key, selector] of [['3', rowsOf('List of flows')], ['4', '.flame'], ['5', rowsOf('Functions')], ['6', '.about']]) {
      await press(page, key);
      await sees(page, selector, ...hostile);
      assert.equal(await page.locator('img').count(), 0);
    }
    await sees(page, '.about', 'lost 3 events');
  },

  async deep(page) {
    await page.getByRole('button', { name: 'More rows' }).click();
    await sees(page, '[aria-label=Waterfall]', 'more, in the tree');
    await page.getByRole('button', { name: 'Expand all' }).click();
    await page.getByRole('treegrid').press('End');
    await sees(page, `${rowsOf('Call tree')}[aria-level="${calls.length}"]`, 'descend');
    await press(page, '4');
    await sees(page, '.flame', 'descend');
  },

  async operations(page) {
    await sees(page, 'h1', 'process orders');
    await sees(page, '[aria-label=Waterfall] [aria-label=Database]', 'HGET', 'select 1');
    await sees(page, '[aria-label=Waterfall] [aria-label=Network]', 'send refunds');
    await sees(page, rowsOf('Call tree'), 'HGET', '×2');
    assert.equal(await page.locator(rowsOf('Call tree'), { hasText: 'quick' }).count(), 0);
    await page.locator(rowsOf('Call tree'), { hasText: '3 short calls' }).click();
    await press(page, 'Enter');
    await sees(page, rowsOf('Call tree'), 'quickest');
  },

  async profile(page) {
    await sees(page, '.flame', 'All samples', 'shop::heavy', 'light');
    await sees(page, '#gist', 'samples');
    assert.match((await page.locator('.legend').textContent()) ?? '', /^Native code(Syscalls)?$/);
    await press(page, '2');
    await sees(page, 'h1', 'shop::heavy');
    await page.locator('[aria-label=Callers] a', { hasText: 'enter_library' }).click();
    await sees(page, 'h1', 'enter_library');
    await sees(page, '[aria-label=Callees]', 'Samples', 'shop::heavy');
    await sees(page, '[aria-label=Callers]', 'first_thread');
  },

  /** Angular's shop, whose rows come from Spring with a query too many for each. */
  async shop(page) {
    const chosen = `${rowsOf('Call tree')}[aria-selected=true]`;
    const hasFocus = (/** @type {string} */ selector) => page.locator(`${selector}:focus`).waitFor();
    /** @param {string} selector @param {number} least */
    async function isWide(selector, least) {
      const widths = await page.locator(selector).evaluateAll((all) => all.map((it) => (it.scrollWidth > it.clientWidth ? it.clientWidth : Infinity)));
      assert.ok(widths.length > 0 && widths.every((width) => width >= least), `${selector}: ${widths}`);
    }
    for (const width of [900, 1024, 1280, 1920]) {
      await page.setViewportSize({ width, height: 800 });
      await page.goto('about:blank');
      await visit(page, report);
      await sees(page, '.finding:focus', 'N+1 query in GET /api/rows', 'BillingService.java');
      await press(page, 'Enter');
      await sees(page, chosen, 'select … from invoice_lines', '×60');
      await isWide(`${rowsOf('Call tree')} .name`, 120);
      assert.ok((await page.locator(rowsOf('Call tree')).count()) >= 10);
      const [lanes, last] = await Promise.all(['.waterfall', '.lane:last-child'].map((it) => page.locator(it).boundingBox()));
      assert.ok(lanes && last && last.y + last.height <= lanes.y + lanes.height + 1, 'a lane is out of sight');
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
      await press(page, '5');
      await hasFocus('[aria-label=Functions]');
      await isWide(`${rowsOf('Functions')} > :first-child`, 150);
    }

    await press(page, '1');
    await page.locator(rowsOf('Actions'), { hasText: 'loadRows' }).first().click();
    await sees(page, 'h1', 'click button#load');
    await press(page, 'f');
    await page.keyboard.type('getLines');
    await sees(page, chosen, 'Invoice.getLines');
    await page.locator('.waterfall').press('+');
    const axis = await page.locator('.waterfall .axis').textContent();
    await page.getByRole('treegrid').press('Enter');
    await page.getByRole('link', { name: 'The requests in which it ran' }).click();
    await sees(page, '[role=status]', `3 of ${requests.length} requests`);
    await page.goBack();
    await sees(page, 'h1', 'Invoice.getLines');
    await page.getByRole('grid', { name: 'Callers' }).focus();
    await page.goBack();
    await sees(page, chosen, 'Invoice.getLines');
    assert.equal(await page.locator('.waterfall .axis').textContent(), axis);
    await page.getByRole('button', { name: 'Zoom out' }).click();
    await hasFocus('.waterfall');

    const [, second] = requests.filter(({ name }) => name === 'GET /api/rows');
    for (const [words, found] of [['http://127.0.0.1:1/api/rows?a=b', 3], ['button#load', 3], [`#${second.id}`, 1]]) {
      await page.locator('.side input').fill(`${words}`);
      await sees(page, '[role=status]', `${found} of ${requests.length} requests`);
    }
    await page.locator('.side input').fill('');
    await sees(page, '.facts', `Request${second.id}Flow`);

    await page.getByRole('link', { name: 'Why' }).click();
    await page.locator(rowsOf('Routes'), { hasText: 'GET /api/rows' }).click();
    await sees(page, '[role=status]', `3 of ${requests.length} requests`);
    await sees(page, '.legend .most', 'Server');
    assert.equal(await page.locator(`${chosen} .split.server`).count(), 1);

    await press(page, '4');
    await hasFocus('.flame');
    await press(page, '/');
    await page.keyboard.type('invoice_lines');
    await sees(page, '.flame .chosen', 'invoice_lines');
    await sees(page, '.tally', '1 of 1');
    await page.locator('.flame').press('k');
    await sees(page, '[role=status]', 'BillingService.summarise');
  },

  async empty(page) {
    await sees(page, '.about', 'There are no calls', 'exported with filters');
    await press(page, '2');
    await sees(page, '.empty', 'no requests');
    await press(page, '4');
    await sees(page, '[role=status]', '0 ns');
    await press(page, '5');
    await sees(page, '.empty', 'Nothing matches');
  },
};

await withPage(async (page) => {
  await visit(page, report);
  await scenes[scene](page);
});
