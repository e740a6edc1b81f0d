const { SHARE_ENV, Worker, isMainThread, parentPort, resourceLimits } = require('node:worker_threads');

function length(n) { return n === 0 ? 0 : length(n - 1) + 1; }

if (isMainThread) {
  (async () => {
    for (const options of [undefined, { env: { A: '1' } }, { execArgv: [] }, { execArgv: [], env: SHARE_ENV }]) {
      const worker = new Worker(__filename, options);
      const [said] = await Promise.all(['message', 'exit'].map((name) => new Promise((done) => worker.once(name, done))));
      console.log(said);
    }
  })();
} else {
  parentPort.postMessage(`${length(9)} ${resourceLimits?.stackSizeMb} ${process.env.NODE_OPTIONS}`);
}
