// Prints each request as it came, and what a page reports. Its argument is another server's origin.
import { Buffer } from 'node:buffer';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createSecureServer } from 'node:http2';
import process from 'node:process';
import { gzipSync } from 'node:zlib';

const HTML = { 'content-type': 'text/html; charset=utf-8' };
const LATIN = { 'content-type': 'text/html; charset=iso-8859-1' };
const SCRIPT = { 'content-type': 'text/javascript' };
const hash = (bytes) => `sha256-${createHash('sha256').update(bytes).digest('base64')}`;
const pushes = (word) => `(function ${word}() { (self.ran ??= []).push('${word}'); })();`;
const tells = (value) => `parent.postMessage(${value}, '*')`;
const allBytes = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
const guarded = tells("'allowed'");

/** Headers and a body. */
const fixed = {
  '/': [HTML, `<!doctype html><link rel=icon href=data:,><body>
    <script>const other = '${process.argv[2]}'; function inline() {} inline();</script><script src=/steps.js></script>`],
  '/named': [HTML, `<!doctype html><link rel=icon href=data:,><script>const other = '${process.argv[2]}';</script><script src=/named.js></script>`],
  '/bytes': [{}, allBytes],
  '/latin-entities': [LATIN, `<body onload="${tells("'caf&eacute; &amp; &#8364;'")}">`],
  '/latin-bytes': [LATIN, Buffer.from(`<script>${tells("'café'")}</script>`, 'latin1')],
  '/latin-scripts': [LATIN, `<script src=/latin.js></script><script src=/marked.js></script><script src=/escaped.js></script>
    <script>${tells('[latin(), marked(), new Escaped().name]')}</script>`],
  '/latin.js': [SCRIPT, Buffer.from("function latin() { return 'café'; }", 'latin1')],
  '/marked.js': [SCRIPT, "\ufefffunction marked() { return 'café'; }"],
  '/escaped.js': [SCRIPT, 'function Escaped() { function caf\\u00e9() {} var caf\\u00e9; this.name = caf\\u00e9.name; }'],
  '/guarded': [{ ...HTML, 'content-security-policy': `script-src '${hash(guarded)}'` },
    `<script>${tells("'forbidden'")}</script><script>${guarded}</script>`],
  '/text-blocks': [HTML, `<script type=text/typescript>f()</script><template><script>f()</script></template><script src=/twice.js>[1]</script>
    <script src=/twice.js></script><script>${tells("[document.scripts[0].text, document.scripts[1].text, document.querySelector('template').innerHTML, ran]")}</script>`],
  '/written': [HTML, `<script src=/writes.js></script><script>${tells('ran')}</script>`],
  '/writes.js': [SCRIPT, `document.write('<script src=/written.js integrity=sha' + '${hash(pushes('written')).slice(3)}></script>');`],
  '/attached.html': [{ ...HTML, 'content-disposition': 'attachment' }, '<script>function saved() {}</script>'],
  '/plain': [HTML, '<!doctype html><link rel=icon href=data:,><script src=/paced.js></script>'],
  '/data.json': [{ 'content-type': 'application/json' }, '[1, 2]'],
  '/gzipped.js': [{ ...SCRIPT, 'content-encoding': 'gzip' }, gzipSync(pushes('gzipped'))],
  '/cached.js': [{ ...SCRIPT, 'cache-control': 'max-age=1000' }, pushes('cached')],
  '/worker.js': [SCRIPT, `importScripts('/imported.js');
    onmessage = function asked({ data }) { fetch(data).then((reply) => reply.text(), String).then((text) => postMessage([ran, text])); };`],
  '/served/': [HTML, `<script src=/stored.js></script><script src=/passed.js integrity=${hash(pushes('passed'))}></script>
    <script>fetch('/routed').then((reply) => reply.text()).then((text) => ${tells('[ran, text]')})</script>`],
  '/served/worker.js': [SCRIPT, `importScripts('/imported.js');
    oninstall = (event) => event.waitUntil(caches.open('v1').then((cache) => cache.addAll(['/stored.js', '/served/'])));
    onfetch = (event) => {
      if (event.request.url.endsWith('/routed')) event.respondWith(new Response('routed'));
      else if (!event.request.url.endsWith('/passed.js')) event.respondWith(caches.match(event.request));
    };`],
  '/mapless.js': [SCRIPT, `${pushes('mapless')}\n//# sourceMappingURL=/never`],
};

/** Replies that go on only once the page has asked for `/go`. */
const unfinished = [];
const watchers = [];
const dynamic = {
  '/go': (request, reply) => {
    for (const finish of unfinished.splice(0)) finish();
    reply.end('gone');
  },
  '/streamed': (request, reply) => {
    const integrity = hash(pushes('pinned')).replace(/[+/]/g, (sign) => `&#${sign.charCodeAt(0)};`);
    reply.writeHead(200, HTML).write(`<!doctype html><p>${'Loading. '.repeat(200)}<script src=/early.js></script>
      <script src=/pinned.js integrity="${integrity}"></script><script>fetch('/go')</script>`);
    unfinished.push(() => reply.end(`<script>${tells('ran')}</script>`));
  },
  '/slow.js': (request, reply) => {
    reply.writeHead(200, SCRIPT).write(' '.repeat(2000));
    unfinished.push(() => reply.end(pushes('slow')));
    for (const tell of watchers.splice(0)) tell();
  },
  '/until-slow': (request, reply) => (unfinished.length > 0 ? reply.end('begun') : watchers.push(() => reply.end('begun'))),
  '/events': (request, reply) => {
    reply.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: first\n\n');
    unfinished.push(() => reply.write('data: second\n\n'));
  },
  '/range': (request, reply) => reply.writeHead(206, { 'content-range': 'bytes 2-4/256' }).end(allBytes.subarray(2, 5)),
  '/redirect': (request, reply) => reply.writeHead(307, { location: decodeURIComponent(request.url.split('?')[1]) }).end(),
  '/tagged': (request, reply) => {
    const status = request.headers['if-none-match'] ? 304 : 200;
    reply.writeHead(status, { etag: '"1"', 'cache-control': 'no-cache' }).end(status === 200 ? 'tagged' : undefined);
  },
  '/cookie.js': (request, reply) => reply.writeHead(200, { ...SCRIPT, 'set-cookie': 'a=1' }).end(pushes('cookie')),
  '/created': (request, reply) => reply.writeHead(201).end('created'),
  '/empty': (request, reply) => reply.writeHead(204).end(),
  '/never': () => {},
};

function answer(request, reply, body) {
  const path = request.url.split('?')[0];
  for (const what of ['origin', 'methods', 'headers']) reply.setHeader(`access-control-allow-${what}`, '*');
  if (request.method === 'OPTIONS') return reply.writeHead(204).end();
  if (path in dynamic) return dynamic[path](request, reply);
  const [headers, content] = fixed[path]
    ?? (['/steps.js', '/named.js', '/paced.js'].includes(path) ? [SCRIPT, readFileSync(new URL(`.${path}`, import.meta.url))] : undefined)
    ?? (path.endsWith('.js') ? [SCRIPT, pushes(path.slice(1, -3))] : [{ 'content-type': 'text/plain' }, hash(body)]);
  reply.writeHead(200, { ...headers, 'content-length': Buffer.byteLength(content) }).end(content);
}

function serve(request, reply) {
  const chunks = [];
  request.on('data', (chunk) => chunks.push(chunk)).on('end', () => {
    // Only a form's boundary is random.
    const boundary = request.headers['content-type']?.split('boundary=')[1];
    const steady = (text) => (boundary ? text.replaceAll(boundary, 'BOUNDARY') : text);
    const body = Buffer.from(steady(Buffer.concat(chunks).toString('latin1')), 'latin1');
    const headers = Object.fromEntries(Object.entries(request.headers).map(([name, value]) => [name, steady(value)]));
    if (boundary) delete headers['content-length'];
    if (request.url === '/results') console.log(`results ${body}`);
    else console.log(`heard ${JSON.stringify({ method: request.method, url: request.url, headers, body: hash(body) })}`);
    answer(request, reply, body);
  });
}

const pem = process.env.PEM && readFileSync(process.env.PEM);
const server = pem ? createSecureServer({ key: pem, cert: pem }, serve) : createServer(serve);
server.listen(0, '127.0.0.1', () => console.log(`ready ${server.address().port}`));
