function add(a, b) { return a + b; }

/** In picoseconds a round. The clock is the one that the probes read. */
export function loops(name, rounds) {
  const { benchmarking } = globalThis.chrome ?? {};
  const now = benchmarking ? benchmarking.hiResTime.bind(benchmarking) : performance.now.bind(performance);
  let sum = 0;
  const start = performance.now();
  if (name === 'calls') for (let i = 0; i < rounds; i++) sum = add(sum, 1);
  if (name === 'clocks') for (let i = 0; i < rounds; i++) sum += now() - now();
  if (name === 'marks') for (let i = 0; i < rounds; i++) sum += performance.measure('add', performance.mark('start').name).duration;
  const picos = ((performance.now() - start) * 1e9) / rounds;
  performance.clearMarks();
  performance.clearMeasures();
  return Number.isNaN(sum) ? sum : picos;
}
