// Runs the shop as a cluster of two, reloads it, and prints its replies and how often it restarted.
const { promisify } = require('node:util');
const execFile = promisify(require('node:child_process').execFile);
const { setTimeout: sleep } = require('node:timers/promises');
const { visit } = require('./client.js');

const PORT = 8080;
const env = { ...process.env, PORT, PM2_DISCRETE_MODE: 'true', PM2_DISABLE_VERSION_CHECK: 'true' };
const pm2 = (...words) => execFile(process.execPath, [require.resolve('pm2/bin/pm2'), ...words], { env });

async function main() {
  const tally = {};
  await pm2('start', 'shop.js', '--instances', '2');
  try {
    while (!(await fetch(`http://127.0.0.1:${PORT}/`).then((reply) => reply.text(), () => ''))) await sleep(20);
    await visit(PORT, tally);
    await pm2('reload', 'shop');
    await visit(PORT, tally);
    for (const { pm2_env: worker } of JSON.parse((await pm2('jlist')).stdout)) {
      tally[`restarts of ${worker.pm_id}, ${worker.status}`] = worker.restart_time;
    }
  } finally {
    await pm2('kill');
  }
  console.log(JSON.stringify(tally));
}

main();
