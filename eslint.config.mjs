import js from '@eslint/js';
import globals from 'globals';

const PAGES = ['tests/apps/pages/**', 'tests/apps/usercheck/web/**', 'tests/apps/front-ends/*/{src,app}/**'];
const REPORT = ['tracer-core/src/export/html/page/*.js'];
const FIREFOX = ['tracer-agents/js/firefox/**'];
const privileged = ['Cc', 'Ci', 'Cr', 'Cu', 'ChromeUtils', 'Debugger', 'DebuggerNotificationObserver', 'Services'];
const inSandbox = ['URL', 'crypto', 'fetch'];
const inWorkerDebugger = ['addEventListener', 'global', 'loadSubScript', 'postMessage', 'setImmediate'];
const gecko = Object.fromEntries([...privileged, ...inSandbox, ...inWorkerDebugger].map((name) => [name, 'readonly']));

export default [
  { ignores: ['target'] },
  js.configs.recommended,
  { files: ['**/*.js'], languageOptions: { sourceType: 'commonjs' } },
  { ignores: [...PAGES, ...REPORT, ...FIREFOX], languageOptions: { globals: globals.node } },
  { files: ['**/*.jsx'], languageOptions: { parserOptions: { ecmaFeatures: { jsx: true } } } },
  { files: PAGES, languageOptions: { globals: globals.browser } },
  { files: ['tests/consumers/*.mjs'], languageOptions: { globals: globals.browser } },
  { files: REPORT, languageOptions: { sourceType: 'module', globals: globals.browser } },
  { files: FIREFOX, languageOptions: { globals: gecko } },
];
