// Times a loop for each line of stdin, in picoseconds a round: `calls N`, `clocks N` or `marks N`.

import process from 'node:process';
import { createInterface } from 'node:readline';
import { loops } from '../pages/cost.mjs';

createInterface(process.stdin).on('line', (line) => {
  const [name, rounds] = line.split(' ');
  console.log('done', loops(name, Number(rounds)));
});
console.log('ready');
