// What TypeScript makes of: export { add } from './sums';
var sums = require('./sums.cjs');
Object.defineProperty(exports, 'add', { enumerable: true, get: function () { return sums.add; } });
exports.hasWholeRequire = Boolean(require.cache && require.extensions);
