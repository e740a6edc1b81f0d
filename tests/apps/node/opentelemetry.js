'use strict';
// For `--require`: OpenTelemetry's SDK makes a span of each request, and drops it in batches.

const fromModules = require('node:module').createRequire(`${process.env.OPENTELEMETRY}/`);
const { BatchSpanProcessor, NodeTracerProvider } = fromModules('@opentelemetry/sdk-trace-node');
const { HttpInstrumentation } = fromModules('@opentelemetry/instrumentation-http');

const exporter = { export: (_, done) => done({ code: 0 }), shutdown: async () => {} };
new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] }).register();
new HttpInstrumentation();
require('http');
