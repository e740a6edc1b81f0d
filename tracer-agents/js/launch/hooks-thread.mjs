// Node 20 runs the hooks for ES modules on a thread of their own.

import { rewriteLoaded } from './hooks.js';
import { Session } from './session.js';
import { Sources } from './sources.js';

const session = new Session();
const [settings] = session.ask({ type: 'settings' });
const sources = settings && new Sources(session, settings);

/** @type {import('node:module').LoadHook} */
export async function load(url, context, next) {
  const loaded = await next(url, context);
  return sources ? /** @type {any} */ (rewriteLoaded(sources, url, loaded)) : loaded;
}
