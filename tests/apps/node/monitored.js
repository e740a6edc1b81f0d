'use strict';
// A server and its clients, under the monitoring agents in the `node_modules` that it is given.

const { once } = require('node:events');
const fromModules = require('node:module').createRequire(`${process.argv[2]}/`);
const http = require('node:http');

const instrumentations = [];
let exporter;
let origin;

function handle(request, response) {
  response.end(String(request.rawHeaders.filter((item) => item.toLowerCase() === 'traceparent').length));
}

const text = async (request) => (await (await once(request.end(), 'response'))[0].toArray()).join('');

require('./driver.cjs')({
  pm2() {
    // It measures only in a process that pm2 has started, with a channel to its daemon.
    process.send = () => true;
    fromModules('@pm2/io').init({ metrics: { http: true, eventLoop: false, v8: false, runtime: false }, profiling: false });
    require('http');
    return Object.hasOwn(http.Server.prototype, 'emit');
  },
  otel() {
    const { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } = fromModules('@opentelemetry/sdk-trace-node');
    exporter = new InMemorySpanExporter();
    new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
    const { HttpInstrumentation } = fromModules('@opentelemetry/instrumentation-http');
    const { UndiciInstrumentation } = fromModules('@opentelemetry/instrumentation-undici');
    instrumentations.push(new HttpInstrumentation(), new UndiciInstrumentation());
    require('http');
    return Object.hasOwn(http.Server.prototype, 'emit');
  },
  disable: () => instrumentations.forEach((instrumentation) => instrumentation.disable()),
  /** Since it was last asked. */
  spans() {
    const { length } = exporter.getFinishedSpans();
    exporter.reset();
    return length;
  },
  async listen() {
    const server = http.createServer(handle);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return (origin = `http://127.0.0.1:${server.address().port}`);
  },
  /** How many `traceparent` headers each of three requests arrived with. */
  async send() {
    const appended = http.request(`${origin}/appended`);
    if (!appended.hasHeader('traceparent') || !exporter) appended.appendHeader('traceparent', `00-${'1'.repeat(32)}-${'2'.repeat(16)}-01`);
    return [await text(appended), await text(http.request(`${origin}/http`)), await (await fetch(`${origin}/fetch`)).text()].join();
  },
});
