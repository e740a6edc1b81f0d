// Debian's Chromium, or with BROWSER=firefox its Firefox: headless, with a page that may load nothing from a network.

import assert from 'node:assert/strict';
import { pathToFileURL } from 'node:url';
// From 1.65, Playwright sends a command that Firefox ESR lacks.
import { chromium, firefox } from 'playwright-core';

/** @typedef {import('playwright-core').Page} Page */

/**
 * Fails if the page throws, opens a dialog or asks for anything but local files.
 * @param {(page: Page) => Promise<void>} use
 */
export async function withPage(use) {
  const isFirefox = process.env.BROWSER === 'firefox';
  const browser = isFirefox
    ? await firefox.launch({ channel: 'moz-firefox', executablePath: '/usr/bin/firefox-esr' })
    : await chromium.launch({ executablePath: '/usr/bin/chromium', chromiumSandbox: process.getuid?.() !== 0 });
  try {
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, offline: true });
    /** @type {string[]} */
    const mishaps = [];
    page.on('pageerror', (error) => mishaps.push(String(error.stack)));
    page.on('dialog', (dialog) => mishaps.push(`a dialog: ${dialog.message()}`));
    page.on('request', (request) => /^(file|data|blob):/.test(request.url()) || mishaps.push(request.url()));
    await use(page).finally(() => assert.deepEqual(mishaps, []));
  } finally {
    await browser.close();
  }
}

/** @param {Page} page @param {string} file @param {string} [hash] */
export function visit(page, file, hash = '') {
  return page.goto(pathToFileURL(file) + hash);
}
