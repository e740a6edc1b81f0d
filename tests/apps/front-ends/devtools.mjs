// devtools.mjs PORT. Drives Chromium's first tab as its user would, by commands on stdin.

import { createInterface } from 'node:readline';

const tabs = await (await fetch(`http://127.0.0.1:${process.argv[2]}/json`)).json();
const socket = new WebSocket(tabs.find(({ type }) => type === 'page').webSocketDebuggerUrl);
await new Promise((resolve) => (socket.onopen = resolve));
const waiting = [];
socket.onmessage = ({ data }) => {
  const { id, result, error } = JSON.parse(data);
  waiting[id]?.(result ?? error);
};
const call = (method, params) => new Promise((resolve) => socket.send(JSON.stringify({ id: waiting.push(resolve) - 1, method, params })));

const commands = {
  navigate: (url) => call('Page.navigate', { url }),
  run: async (expression) => (await call('Runtime.evaluate', { expression, awaitPromise: true, returnByValue: true })).result?.value,
  async click(id) {
    const { x, y } = await commands.run(`document.getElementById('${id}').getBoundingClientRect().toJSON()`);
    for (const type of ['mousePressed', 'mouseReleased']) await call('Input.dispatchMouseEvent', { type, x: x + 3, y: y + 3, button: 'left', clickCount: 1 });
  },
};

console.log('ready');
for await (const line of createInterface({ input: process.stdin })) {
  const [name, argument] = line.split(/ (.*)/);
  console.log('done', JSON.stringify(await commands[name](argument) ?? null));
}
socket.close();
