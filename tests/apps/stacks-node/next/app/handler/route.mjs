export async function GET(request) {
  const job = Number(request.headers.get('job'));
  globalThis.work(job);
  await (await fetch(`http://127.0.0.1:${process.env.PORT}/stock.txt?job=${job}`)).text();
  globalThis.work(job);
  return new Response('ok');
}
