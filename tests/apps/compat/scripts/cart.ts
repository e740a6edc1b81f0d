export interface Item {
  cents: number;
  count: number;
}

export function total(items: Item[]): number {
  if (items.length === 0) throw new RangeError('an empty cart');
  return items.reduce((sum, item) => sum + item.cents * item.count, 0);
}
