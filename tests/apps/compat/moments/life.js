// Works a little until its stdin ends, and then ends in the way that its argument names.
const { createHash } = require('node:crypto');

function digest(text) {
  return createHash('sha1').update(text).digest('hex');
}

const timer = setInterval(function tick() {
  if (digest('tick') !== digest('tick')) console.log('wrong');
}, 5);

process.on('exit', (code) => console.log('exit', code));
console.log('began', digest('life'));
process.stdin.resume().on('end', () => {
  clearInterval(timer);
  // These load late, so that an attach can meet a built-in module that is half loaded.
  console.log('ended', typeof new MessageChannel().port1, require('node:https').globalAgent.protocol);
  const way = process.argv[2];
  if (way === 'exit') process.exit(7);
  if (way === 'throw') throw 'thrown';
});
