const { add } = require('./sums.cjs');

console.log(add(add(1, 2), 3), require.main === module);
process.exitCode = 4;
console.log(require('./settings.json').name);
