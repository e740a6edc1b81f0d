'use strict';

function spin() {
  let state = 1;
  for (let step = 0; step < 5e6; step++) state = (state * 31 + step) % 1000003;
  return state;
}

function read(time) {
  const date = new Date(time);
  return date.getHours() + date.getSeconds();
}

window.run = async function run() {
  spin();
  for (let year = 0; year < 20; year++) read(year * 3e10);
};
