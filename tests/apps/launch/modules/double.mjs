export const double = (n) => 2 * n;
export function fail(what) { return [what].map((it) => { throw new RangeError(it); }); }
