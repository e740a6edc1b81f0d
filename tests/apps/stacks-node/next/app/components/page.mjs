import { headers } from 'next/headers';
import { Suspense, createElement } from 'react';

function Price({ job }) {
  globalThis.work(job);
  return job;
}

async function Stock({ job }) {
  await new Promise((resolve) => setTimeout(resolve, 5));
  return createElement(Price, { job });
}

export default async function Page() {
  const job = Number((await headers()).get('job'));
  globalThis.work(job);
  return createElement(Suspense, null, createElement(Stock, { job }));
}
