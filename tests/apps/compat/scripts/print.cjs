const { total } = require('./cart.cjs');

console.log(process.argv[2], total([{ cents: 10, count: 3 }]));
process.exitCode = Number(process.argv[3] ?? 0);
