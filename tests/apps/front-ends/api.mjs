// api.mjs [FOLDER]. The shop's server, which also serves a build from that folder.

import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { extname, join } from 'node:path';

const TYPES = { '.html': 'text/html', '.js': 'text/javascript', '.css': 'text/css', '.map': 'application/json' };

function listRows() {
  return JSON.stringify(Array.from({ length: 304 }, (_, id) => ({ id, name: `Item ${id}`, cents: 199 + id })));
}

async function serveFile(path, response) {
  const file = join(process.argv[2], path === '/' ? 'index.html' : path);
  let body = await readFile(file).catch(() => undefined);
  // MAPS=header names a script's map in a header only, and MAPS=none not at all.
  if (process.env.MAPS && path.endsWith('.js')) body = body.subarray(0, body.lastIndexOf('//# sourceMappingURL'));
  if (process.env.MAPS === 'header') response.setHeader('sourcemap', `${path}.map`);
  const caching = path === '/' ? {} : { 'cache-control': 'max-age=3600' };
  response.writeHead(body ? 200 : 404, { 'content-type': TYPES[extname(file)] ?? 'text/plain', 'content-length': body?.length ?? 0, ...caching }).end(body);
}

const server = createServer((request, response) => {
  const { pathname } = new URL(request.url, 'http://shop');
  response.setHeader('access-control-allow-origin', '*').setHeader('access-control-allow-headers', 'x-shop');
  if (request.method === 'OPTIONS') response.writeHead(204).end();
  else if (pathname === '/api/rows') response.writeHead(200, { 'content-type': 'application/json' }).end(listRows());
  else serveFile(pathname, response);
});
server.listen(Number(process.env.PORT ?? 0), '127.0.0.1', () => console.log('ready', server.address().port));
