// What Deno is told to load first. It hangs if hooks are set before it loads the program itself,
// so this imports that.

import { Buffer } from 'node:buffer';
import { createRequire, registerHooks } from 'node:module';
import { isMainThread } from 'node:worker_threads';

// Outside a project, Deno takes only a `.cjs` file for CommonJS.
const load = createRequire(import.meta.url)('./bundle.cjs');
/** @type {typeof import('./agent.js')} */
const { start } = load('launch/agent.js');
/** @type {typeof import('./hooks.js')} */
const { rewriteLoaded } = load('launch/hooks.js');
const { mainModule } = /** @type {any} */ (globalThis).Deno;
const { stringify } = JSON;

/**
 * With hooks, Deno loads only JavaScript files and what it has fetched beforehand. It cannot have
 * fetched an import whose name is computed, so JSON and `data:` are made into JavaScript here.
 * @param {import('./agent.js').Agent} agent
 */
function hook({ sources }) {
  /** @type {Set<string>} Those of `import … from`. */
  const fetchedJson = new Set();
  registerHooks({
    load(url, context, next) {
      const loaded = next(url, context);
      const [, isBase64, data] = url.match(/^data:\w+\/javascript[^,]*?(;base64)?,([^]*)/) ?? [];
      if (data !== undefined) return { ...loaded, source: isBase64 ? Buffer.from(data, 'base64').toString() : decodeURIComponent(data) };
      if (/^file:.*\.json$/.test(url) && !context.conditions?.includes('require')) {
        return { ...loaded, source: fetchedJson.has(url) ? null : `export default JSON.parse(${stringify(loaded.source)})` };
      }
      for (const [, name] of String(loaded.source).matchAll(/\bfrom\s*["']([^"']+\.json)["']/g)) fetchedJson.add(new URL(name, url).href);
      return /** @type {any} */ (rewriteLoaded(sources, url, loaded, url === mainModule));
    },
  });
}

const agent = isMainThread ? start() : undefined;
if (agent) {
  // This has Deno fetch all that the program imports by name, and run none of it yet.
  const source = `export default () => import(${stringify(mainModule)})`;
  const { default: run } = await import(`data:text/javascript,${encodeURIComponent(source)}`);
  hook(agent);
  await run();
}
