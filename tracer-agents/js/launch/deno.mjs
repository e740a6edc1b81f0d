// What Deno is told to load first. It hangs if hooks are set before it loads the program itself,
// so this imports that.

import Module, { createRequire, registerHooks } from 'node:module';
import { fileURLToPath } from 'node:url';
import { isMainThread } from 'node:worker_threads';

// Outside a project, Deno takes only a `.cjs` file for CommonJS.
const load = createRequire(import.meta.url)('./bundle.cjs');
/** @type {typeof import('./agent.js')} */
const { start } = load('launch/agent.js');
const { mainModule, env } = /** @type {any} */ (globalThis).Deno;
const { stringify } = JSON;

const CODE = /\.[cm]?[jt]sx?([?#]|$)/;
const ANY_IMPORT = /(?<![.\w$])import\s*\(/;
/** A comment of JSDoc's names types by `import()`. */
const JSDOC = /^\s*\/\*\*[^]*?\*\//gm;
const COMPUTED_IMPORT = /(?<![.\w$])import\s*\((?!\s*("[^"\n]*"|'[^'\n]*')\s*[,)])/;
const READY = 'ajaxtrace.ready';

/**
 * With hooks, Deno fails to load most of what it has not fetched beforehand. It fetches an `import()`
 * only if the name is written out, in an ES module of the program's own. So the hooks come off
 * before any other `import()` can run.
 * @param {import('./sources.js').Sources} sources
 * @returns {() => void} To be called when the entry's imports are loaded, before any of them runs.
 */
function hook(sources) {
  /** @type {string | undefined} */
  let importer;
  let isRunning = false;
  function leaveIfDue() {
    if (!importer || !isRunning) return;
    hooks.deregister();
    const reason = `Deno cannot load all that the import() in ${importer} may name while it is hooked; import by a name that is written out`;
    sources.stop(reason, 'any modules that load after the start');
  }
  const hooks = registerHooks({
    load(url, context, next) {
      const isRequired = context.conditions?.includes('require');
      // Deno compiles any source that it gets for a `require`, even JSON. Only a built-in may have none.
      if (isRequired && !CODE.test(url)) return /** @type {any} */ ({ source: null, format: 'builtin', shortCircuit: true });
      const loaded = next(url, context);
      // With no source, Deno goes its own way.
      const untouched = isRequired ? loaded : /** @type {any} */ ({ ...loaded, source: null });
      if (!CODE.test(url) || url.startsWith('data:') || context.importAttributes?.type) return untouched;
      if (!loaded.source) {
        sources.skip(url, 'Deno shows hooks the sources of local files only; vendor it');
        if (/^https?:/.test(url)) importer ??= 'a remote module';
        leaveIfDue();
        return loaded;
      }
      const text = typeof loaded.source === 'string' ? loaded.source : new TextDecoder().decode(/** @type {ArrayBuffer} */ (loaded.source));
      const isMarked = /\.[cm]?js([?#]|$)/.test(url);
      const source = sources.rewrite(url, text, { isMain: url === mainModule, isMarked, ...(isRequired ? {} : { goal: 'module' }) });
      const isUnfetched = isRequired || /\/(node_modules|npm)\//.test(url);
      if ((isUnfetched ? ANY_IMPORT : COMPUTED_IMPORT).test(text.replace(JSDOC, ''))) importer ??= url.replace(/[?#].*/s, '').replace(/.*\//, '');
      leaveIfDue();
      return { ...loaded, source };
    },
  });
  return () => {
    isRunning = true;
    leaveIfDue();
  };
}

/** Deno takes CommonJS for the main module only if nothing has imported it. It is then the first to be required. */
function keepMain() {
  const loader = /** @type {any} */ (Module);
  const { _load: original } = loader;
  const path = mainModule.startsWith('file:') && fileURLToPath(mainModule);
  loader._load = (/** @type {string} */ request, /** @type {unknown[]} */ ...rest) => {
    loader._load = original;
    return original.call(loader, request, ...(request === path ? [null, true] : rest));
  };
}

/** @param {string} source */
const moduleOf = (source) => `data:text/javascript,${encodeURIComponent(source)}`;

const lease = env.get('AJAXTRACE_LEASE') ?? '';
const agent = isMainThread ? start({ entry: '', lease }) : undefined;
if (agent) {
  env.delete('AJAXTRACE_LEASE');
  const first = moduleOf(`globalThis[${stringify(READY)}](); delete globalThis[${stringify(READY)}];`);
  const program = moduleOf(`import ${stringify(first)}; import ${stringify(mainModule)};`);
  // This has Deno fetch all that the program imports by name, and run none of it yet.
  const { default: run } = await import(moduleOf(`export default () => import(${stringify(program)})`));
  Reflect.set(globalThis, READY, hook(agent.sources));
  keepMain();
  await run();
}
