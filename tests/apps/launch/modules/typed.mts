import { add } from './index.cjs';

enum Sign { Plus = 1 }
function signed(n: number): number { if (n < 0) throw new Error('negative'); return Sign.Plus * n; }

console.log(signed(add(40, 2)));
try { signed(-1); } catch (error) { console.log((error as Error).stack?.split('\n')[1]); }
