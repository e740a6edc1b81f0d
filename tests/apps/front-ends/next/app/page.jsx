'use client';

import { useEffect, useState } from 'react';
import { counts, formatPrice } from './prices.mjs';

function Row({ item }) {
  counts.Row++;
  return <li>{item.name} {formatPrice(item.cents)}</li>;
}

export default function ShopList() {
  const [isLive, setLive] = useState(false);
  const [items, setItems] = useState([]);
  const [total, setTotal] = useState(0);
  useEffect(() => setLive(true), []);

  // The shop's server is another origin, and the header asks for a preflight.
  async function loadRows() {
    const api = new URLSearchParams(location.search).get('api');
    const reply = await fetch(`${api}/api/rows`, { headers: { 'x-shop': 'next' } });
    setItems(await reply.json());
  }
  const addOne = () => setTotal((sum) => sum + 1);
  const addTwo = () => setTotal((sum) => sum + 2);
  return isLive && (
    <>
      <button id="load" onClick={loadRows}>Load</button>
      <button id="first" onClick={addOne}>One</button>
      <button data-testid="second" onClick={addTwo}>Two</button>
      <p id="total">Total {total}</p>
      <ul>{items.map((item) => <Row key={item.id} item={item} />)}</ul>
    </>
  );
}
