// Shows a number in a trace, as calls.

function zero() {}
function one() {}
function spell(number) {
  for (let rest = number; rest > 0; rest >>= 1) (rest % 2 ? one : zero)();
}

exports.work = function work(job) {
  spell(job);
};
