// Each button has one problem, unless the address has ?cured.

import { useState } from 'react';
import { createRoot } from 'react-dom/client';

const isCured = location.search.includes('cured');
const names = 'ash birch cedar elm fir oak pine yew'.split(' ');

async function loadItems() {
  if (isCured) await fetch('/api/items');
  else for (const name of names) await fetch(`/api/items/${name}`);
}

async function openOverview() {
  const urls = ['/api/stock', '/api/prices', '/api/reviews'];
  if (isCured) await Promise.all(urls.map((url) => fetch(url)));
  else for (const url of urls) await fetch(url);
}

function sortItems() {
  let sum = 0;
  for (const end = Date.now() + (isCured ? 0 : 150); Date.now() < end; ) {
    for (let step = 0; step < 1e5; step++) sum += step;
  }
  return sum;
}

function Shop() {
  const [done, setDone] = useState(0);
  const button = (id, work) => <button id={id} onClick={async () => { await work(); setDone(done + 1); }}>{id}</button>;
  return <>{button('load', loadItems)}{button('open', openOverview)}{button('sort', sortItems)}<p id="done">{done}</p></>;
}

createRoot(document.getElementById('shop')).render(<Shop />);
