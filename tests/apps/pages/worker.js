'use strict';

function square(x) { return x * x; }

function viaXhr(job) {
  return new Promise(function sendXhr(resolve) {
    const xhr = new XMLHttpRequest();
    xhr.open('GET', '/jitter?worker-xhr');
    xhr.setRequestHeader('x-job', job);
    xhr.onload = function workerLoaded() { resolve(xhr.status); };
    xhr.send();
  });
}

function viaFetch(job) {
  return fetch('/jitter?worker-fetch', { headers: { 'x-job': job } }).then(function workerFetched(reply) { return reply.status; });
}

function timed() { return performance.mark('in a worker').name; }

self.onmessage = async function handle({ data: [job, argument] }) {
  self.postMessage(await { square, viaXhr, viaFetch, timed }[job](argument));
};
