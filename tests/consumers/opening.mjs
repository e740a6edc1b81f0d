// opening.mjs REPORT. Prints the milliseconds until its list and its first call tree are painted.

import { visit, withPage } from './browser.mjs';

await withPage(async (page) => {
  await visit(page, process.argv[2], '#request');
  await page.locator('[aria-label="Call tree"] .window .row').first().waitFor();
  console.log(await page.evaluate(() => new Promise(requestAnimationFrame).then(() => performance.now())));
});
