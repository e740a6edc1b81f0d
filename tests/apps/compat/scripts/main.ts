import { total } from './cart';

console.log('total', total([{ cents: 10, count: 3 }]));
try {
  total([]);
} catch (error) {
  // The line and column come through the source map.
  console.log((error as Error).stack?.match(/cart\.ts:\d+:\d+/)?.[0]);
  console.error('own:', (error as Error).message);
}
