'use strict';
// Runs the job that each line of stdin names, with the line's other words, and prints the result.

module.exports = function drive(jobs) {
  require('node:readline').createInterface(process.stdin).on('line', async (line) => {
    const [name, ...words] = line.split(' ');
    console.log('done', await jobs[name](...words.map((word) => (isNaN(word) ? word : Number(word)))));
  });
  console.log('ready');
};
