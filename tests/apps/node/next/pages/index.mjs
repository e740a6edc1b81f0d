import { createElement } from 'react';

export function getServerSideProps() {
  return { props: { items: ['tea', 'milk'] } };
}

export default function Page({ items }) {
  return createElement('ul', null, items.map((item) => createElement('li', { key: item }, item)));
}
