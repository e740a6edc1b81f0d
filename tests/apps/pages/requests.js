/* global $ */
// Each caller and callback spells its job's number in calls, and the servlet spells the x-job header.

function zero() {}
function one() {}
function spell(number) {
  for (let rest = number; rest > 0; rest >>= 1) (rest % 2 ? one : zero)();
}

const headersFor = (job) => ({ 'x-job': job });

function viaXhr(job, url, done) {
  spell(job);
  const xhr = new XMLHttpRequest();
  xhr.open('GET', url);
  xhr.setRequestHeader('x-job', job);
  xhr.onloadend = function replied() { spell(job); done(xhr.status); };
  xhr.send();
  return xhr;
}

function viaJquery(job, url, done) {
  spell(job);
  $.ajax({ url, headers: headersFor(job), success: function replied() { spell(job); done(200); } });
}

function viaFetch(job, url, done) {
  spell(job);
  fetch(url, { headers: headersFor(job), cache: 'no-store' })
    .then(function read(reply) { return reply.text(); })
    .then(function replied() { spell(job); done(200); });
}

async function viaAwait(job, url, done) {
  await null;
  spell(job);
  done((await fetch(url, { headers: headersFor(job), cache: 'no-store' })).status);
}

function blocking(job, url, done) {
  spell(job);
  const xhr = new XMLHttpRequest();
  xhr.open('GET', url, false);
  xhr.setRequestHeader('x-job', job);
  xhr.send();
  done(xhr.status);
}

function keptAlive(job, url, done) {
  spell(job);
  fetch(url, { headers: headersFor(job), keepalive: true }).then(function replied(reply) { spell(job); done(reply.status); });
}

function aborted(job, url, done) {
  const xhr = viaXhr(job, url, done);
  setTimeout(() => xhr.abort(), 100);
}

const ways = { viaXhr, viaJquery, viaFetch, viaAwait, blocking, keptAlive, aborted };
const frameLoads = () => new Promise((resolve) => (document.getElementById('frame').onload = () => resolve()));

window.jobs = {
  send: (way, url, count = 1) =>
    Promise.all(Array.from({ length: count }, (_, index) => new Promise((done) => ways[way](index + 1, url, done)))),
  beacon() { navigator.sendBeacon('/jitter?beacon'); },
  post() {
    document.getElementById('form').submit();
    return frameLoads();
  },
  steer() {
    frames[0].location.href = '/jitter?steered';
    return frameLoads();
  },
};
