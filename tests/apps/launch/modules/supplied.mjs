// With a hook that supplies CommonJS, Node finds its exports in the very text that it runs.

import { register } from 'node:module';

const hooks = `import { readFileSync } from 'node:fs';
  export async function load(url, context, next) {
    return url.endsWith('.cjs') ? { format: 'commonjs', shortCircuit: true, source: readFileSync(new URL(url)) } : next(url, context);
  }`;
register(`data:text/javascript,${encodeURIComponent(hooks)}`);
const { add } = await import('./index.cjs');
console.log(add(40, 2));
