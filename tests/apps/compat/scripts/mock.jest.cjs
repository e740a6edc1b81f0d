const { expect, jest: mocks, test } = require('@jest/globals');

test('mocks a module', () => {
  mocks.doMock('./cart.cjs', () => ({ total: () => 1 }));
  expect(require('./cart.cjs').total([])).toBe(1);
});
