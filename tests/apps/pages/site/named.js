/* global other */
// For a page under a name that is not localhost's. `other` speaks HTTP/2, which a streamed upload needs.
// It loads again whenever the test asks for `/go`.

async function ask() {
  const text = (reply) => reply.text();
  const worker = new Worker('/worker.js');
  worker.postMessage('/from-worker');
  const fromWorker = new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data[1])));
  const stream = new Blob([Uint8Array.of(0xed, 0xa0, 0x80)]).stream();
  const asked = [
    fetch('/own', { method: 'POST', body: Uint8Array.of(0xed, 0xa0, 0x80) }).then(text, String),
    fetch(`${other}/stream`, { method: 'POST', body: stream, duplex: 'half' }).then(text, String),
    fromWorker,
  ];
  const body = JSON.stringify(await Promise.all(asked));
  new EventSource('/events').onmessage = ({ data }) => (data === 'first' ? fetch('/results', { method: 'POST', body }) : location.reload());
}

ask();
