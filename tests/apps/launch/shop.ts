interface Item {
  price: number;
}

export function totalOf(items: Item[]): number {
  const addPrice = (sum: number, item: Item): number => sum + item.price;
  return items.reduce(addPrice, 0) + items.reduceRight(addPrice, 0);
}

totalOf([{ price: 2 }]);
totalOf([]);
