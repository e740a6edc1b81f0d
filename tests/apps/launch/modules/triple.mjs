export function triple(n) { return 3 * n; }
