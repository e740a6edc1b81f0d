// devtools.mjs TRACE. Prints what the trace engine of Chrome's DevTools makes of it.

import { createRequire } from 'node:module';

const { analyzeTrace } = createRequire(import.meta.url)('@paulirish/trace_engine/analyze-trace.mjs');
const { data } = (await analyzeTrace(process.argv[2])).parsedTrace;

const slices = [];
for (const [entry, { parent }] of data.Renderer.entryToNode) {
  slices.push({ id: entry.args.id, name: entry.name, micros: entry.dur, within: parent?.entry.args.id ?? null });
}
const arrows = data.Flows.flows.map((/** @type {any[]} */ flow) => flow.map((event) => event.args.id));
console.log(JSON.stringify({ slices, arrows }));
