// speedscope.mjs PROFILE. Loads it into speedscope, and prints the rows of its table of functions.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { Ajv } from 'ajv';
import { visit, withPage } from './browser.mjs';

const release = `${import.meta.dirname}/node_modules/speedscope/dist/release`;
const [schema, profile] = [`${release}/file-format-schema.json`, process.argv[2]].map((path) => JSON.parse(readFileSync(path, 'utf8')));
const validate = new Ajv({ strict: false }).compile(schema);
assert.ok(validate(profile), JSON.stringify(validate.errors));

await withPage(async (page) => {
  await page.setViewportSize({ width: 900, height: 1800 });
  await visit(page, `${release}/index.html`);
  await page.locator('input[type=file]').setInputFiles(process.argv[2]);
  await page.getByText('Sandwich').click();
  await page.locator('tr:has(td)').first().waitFor();
  const rows = await page.locator('tr:has(td)').evaluateAll((all) => all.map((row) => [...row.children].map((cell) => cell.textContent)));
  console.log(JSON.stringify(rows));
});
