const { expect, jest: mocks, test } = require('@jest/globals');
const { total } = require('./cart.cjs');

test('adds up', () => expect(total([{ cents: 10, count: 3 }])).toMatchInlineSnapshot(`30`));
test('refuses', () => expect(() => total([])).toThrow(RangeError));
test('fails', () => expect(total([{ cents: 1, count: 1 }])).toBe(2));
test('fakes timers', async () => {
  mocks.useFakeTimers();
  const later = new Promise((resolve) => setTimeout(resolve, 60_000, 'later'));
  await mocks.runAllTimersAsync();
  expect(await later).toBe('later');
});
