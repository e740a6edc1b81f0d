import { createElement } from 'react';

export async function getServerSideProps({ req }) {
  const job = Number(req.headers.job);
  globalThis.work(job);
  await new Promise((resolve) => setTimeout(resolve, 5));
  return { props: { job } };
}

export default function Page({ job }) {
  globalThis.work(job);
  return createElement('p', null, job);
}
