import { expect, test } from '@playwright/test';

test('lists the stock', async ({ page }) => {
  await page.goto('/');
  await page.click('#load');
  await expect(page.locator('li')).toHaveCount(304);
});

test('lists what a mock gives', async ({ page }) => {
  await page.route('**/api/rows', (route) => route.fulfill({ json: [{ id: 1, name: 'Mock', cents: 100 }] }));
  await page.goto('/');
  await page.click('#load');
  await expect(page.locator('li')).toHaveText('Mock 1.00');
});

test('fails', async ({ page }) => {
  await page.goto('/');
  await page.getByTestId('second').click();
  await expect(page.locator('#total')).toHaveText('Total 3', { timeout: 500 });
});
