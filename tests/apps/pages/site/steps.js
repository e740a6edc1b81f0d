/* global other, ran */
// Does all that interception could disturb, one step after another, and reports what it got back.

const allBytes = Uint8Array.from({ length: 256 }, (_, byte) => byte);
/** As UTF-8 these would be halves of surrogate pairs. */
const halves = Uint8Array.of(0xed, 0xa0, 0x80, 0xff, 0xed, 0xb0, 0x80, 0, 0xf4, 0x90, 0x80, 0x80);

async function got(...request) {
  const reply = await fetch(...request);
  return [reply.status, reply.url, reply.redirected, String.fromCharCode(...new Uint8Array(await reply.arrayBuffer()))];
}
const post = (url, body, more) => got(url, { method: 'POST', body, ...more });
const add = (tag, properties) => document.body.appendChild(Object.assign(document.createElement(tag), properties));
const script = (src) => new Promise((onload, onerror) => add('script', { src, onload, onerror })).then(() => ran.at(-1));
const told = (sender = self) => new Promise((resolve) => sender.addEventListener('message', ({ data }) => resolve(data), { once: true }));
const frame = (src) => (add('iframe', { src }), told());

const steps = {
  binary: () => post('/binary', halves),
  everyByte: () => post('/every-byte', allBytes),
  large: () => post('/large', new Uint8Array(1 << 20).fill(0xed)),
  blob: () => post('/blob', new Blob([halves, 'text'], { type: 'a/b' })),
  form() {
    const form = new FormData();
    form.append('file', new File([halves], 'é.bin'));
    return post('/form', form);
  },
  async submitted() {
    const target = add('iframe', { name: 'target' });
    add('form', { action: '/submitted', method: 'post', target: 'target', innerHTML: '<input name=a value=é>' }).submit();
    while (!target.contentDocument?.body?.textContent) await new Promise((resolve) => (target.onload = resolve));
    return target.contentDocument.body.textContent;
  },
  // Over HTTP/1 Chromium refuses it, and Firefox sends the stream's name.
  stream: () => post('/stream', new Blob([halves]).stream(), { duplex: 'half' }).catch((error) => error.name),
  withRequest() {
    return fetch(new Request('/request', { method: 'PUT', body: halves, referrer: '/from' })).then((reply) => reply.text());
  },
  blocking() {
    const xhr = new XMLHttpRequest();
    xhr.open('POST', '/blocking', false);
    xhr.send(halves);
    return [xhr.responseURL, xhr.responseText];
  },
  async getters() {
    let reads = 0;
    await got('/getters', { get method() { return reads++, 'GET'; } });
    return reads;
  },
  bytes: () => got('/bytes'),
  empty: () => got('/empty'),
  range: () => got('/range', { headers: { range: 'bytes=2-4' } }),
  wideHeader: () => got('/wide-header', { headers: { 'x-name': 'café' } }),
  ownTraceparent: () => got('/own', { headers: { traceparent: `00-${'1'.repeat(32)}-${'2'.repeat(16)}-00` } }),
  redirected: () => post('/redirect?%2Flanded', halves),
  redirectedAway: () => post(`/redirect?${encodeURIComponent(`${other}/away`)}`, halves),
  redirectedGet: () => got(`/redirect?${encodeURIComponent(`${other}/got`)}`),
  preflighted() {
    return fetch(`http://localhost:${location.port}/created`, { method: 'PUT', body: 'a' }).then((reply) => reply.text());
  },
  revalidated: async () => [await got('/tagged'), await got('/tagged')],
  cookies: async () => [await script('/cookie.js'), await got('/with'), await got('/without', { credentials: 'omit' })],
  async timing() {
    const observed = new Promise((resolve) => new PerformanceObserver((list) => list.getEntries().some(({ name }) => name.includes('/timed')) && resolve()).observe({ type: 'resource' }));
    await got('/timed');
    await observed;
    return performance.getEntriesByName(`${location.origin}/timed`).length;
  },
  async events() {
    const source = new EventSource('/events');
    const first = await told(source);
    const [second] = await Promise.all([told(source), got('/go')]);
    source.close();
    return [first, second];
  },
  streamed: () => frame('/streamed'),
  async behindSlowScript() {
    const slow = script('/slow.js');
    await got('/until-slow');
    return [await script('/quick.js'), await got('/go'), await slow];
  },
  latinEntities: () => frame('/latin-entities'),
  latinBytes: () => frame('/latin-bytes'),
  latinScripts: () => frame('/latin-scripts'),
  guarded: () => frame('/guarded'),
  textBlocks: () => frame('/text-blocks'),
  written: () => frame('/written'),
  // Chromium tells of the image only once the task is over, when its server has long answered.
  busy() {
    const image = new Image();
    const failed = new Promise((resolve) => (image.onerror = () => resolve()));
    image.src = '/image';
    return Promise.resolve().then(() => {
      for (const start = Date.now(); Date.now() - start < 300;);
      return failed;
    });
  },
  async font() {
    add('style', { textContent: '@font-face { font-family: own; src: url(/font); } p { font-family: own; }' });
    add('p', { textContent: 'text' }).getBoundingClientRect();
    await document.fonts.ready;
    return [...document.fonts].map(({ status }) => status);
  },
  text: () => [String(got), String(post)],
  sandboxed() {
    add('iframe', { sandbox: 'allow-scripts', srcdoc: '<script src=/boxed.js></script><script>parent.postMessage(self.ran ?? "blocked", "*")</script>' });
    return told();
  },
  json: async () => (await import('/data.json', { with: { type: 'json' } })).default,
  zipped: () => script('/gzipped.js'),
  fromData: () => script("data:text/javascript,ran.push('hunter2')"),
  cached: async () => [await script('/cached.js'), await got('/cached.js'), await script('/cached.js')],
  worker() {
    const worker = new Worker('/worker.js');
    worker.postMessage(`${other}/from-worker`);
    return told(worker);
  },
  async serviceWorker() {
    const registration = await navigator.serviceWorker.register('/served/worker.js');
    const worker = registration.installing;
    while (worker.state !== 'activated') await new Promise((resolve) => (worker.onstatechange = resolve));
    await registration.update();
    const isUpdated = Boolean(registration.installing ?? registration.waiting);
    return [isUpdated, await frame('/served/'), await (await caches.match('/stored.js')).text()];
  },
  // Once a tab has a frame of another origin, no later frame's document is rewritten.
  streamedFromAnotherSite: () => frame(`http://localhost:${location.port}/streamed`),
  downloads() {
    add('iframe', { src: '/attached.html' });
  },
};

async function takeSteps() {
  const results = {};
  for (const [name, step] of Object.entries(steps)) {
    results[name] = await Promise.try(step).catch((error) => `failed: ${error}`);
  }
  await fetch('/results', { method: 'POST', body: JSON.stringify(results) });
  (function lastOfAll() {})();
}

// With a path, the referrer is more than another origin may see.
history.replaceState(null, '', '/private');
onload = () => void takeSteps();
