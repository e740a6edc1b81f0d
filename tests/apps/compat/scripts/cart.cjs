exports.total = function total(items) {
  if (items.length === 0) throw new RangeError('an empty cart');
  return items.reduce((sum, item) => sum + item.cents * item.count, 0);
};
