'use strict';

const kept = [];
let left = 0;
let keeps = false;
let finish;

function pad(number) {
  return number < 10 ? '0' + number : number;
}

function tick() {
  const now = new Date();
  const text = pad(now.getHours()) + ':' + pad(now.getMinutes()) + ':' + pad(now.getSeconds());
  document.getElementById('face').textContent = text;
  if (keeps) kept[kept.length] = now;
  setTimeout(--left > 0 ? tick : finish, 5);
}

window.run = (ticks, keep) => new Promise((resolve) => {
  [left, keeps, finish] = [ticks, keep, resolve];
  tick();
});
window.drop = () => void (kept.length = 0);

class Order {}
window.order = () => void kept.push(new Order());
