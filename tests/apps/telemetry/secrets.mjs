// Asks for each URL among its arguments, and puts the same secret where else a URL can go.
const [secret, ...urls] = process.argv.slice(2);

async function ask(url) {
  const response = await fetch(url);
  await response.text();
  performance.measure(`fetched ${url}`);
}

for (const url of urls) await ask(url);
const inline = await import(`data:text/javascript,export function check() { return '${secret}'; }`);
inline.check();
await import(`./tagged.mjs?token=${secret}`);
