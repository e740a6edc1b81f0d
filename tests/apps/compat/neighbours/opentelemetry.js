// Prints its replies, and its spans with their parents' kinds.
const { registerInstrumentations } = require('@opentelemetry/instrumentation');
const { HttpInstrumentation } = require('@opentelemetry/instrumentation-http');
const { UndiciInstrumentation } = require('@opentelemetry/instrumentation-undici');
const { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } = require('@opentelemetry/sdk-trace-node');

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
registerInstrumentations({ instrumentations: [new HttpInstrumentation(), new UndiciInstrumentation()] });

const { server } = require('./shop.js');
const tally = {};
server.listen(0, '127.0.0.1', () => require('./client.js').visit(server.address().port, tally).then(() => server.close()));

process.on('exit', () => {
  const spans = exporter.getFinishedSpans();
  const kinds = new Map(spans.map((span) => [span.spanContext().spanId, span.kind]));
  for (const { name, kind, parentSpanContext: parent, attributes } of spans) {
    const status = attributes['http.response.status_code'] ?? attributes['http.status_code'];
    const span = `span ${name} ${kind} ${status} under ${parent ? kinds.get(parent.spanId) : 'none'}`;
    tally[span] = (tally[span] ?? 0) + 1;
  }
  console.log(JSON.stringify(tally));
});
