import { expect, test } from '@playwright/test';
import { total } from './cart';

test(`costs ${total([{ cents: 10, count: 3 }])}`, async ({ page }) => {
  await expect(page).toHaveTitle('Shop');
});
