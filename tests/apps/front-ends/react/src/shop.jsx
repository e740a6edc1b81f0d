import { useQuery } from '@tanstack/react-query';
import axios from 'axios';
import { useState } from 'react';
import { counts, formatPrice } from './prices.mjs';

async function fetchRows() {
  const { data } = await axios.get('/api/rows');
  return data;
}

const Row = ({ item }) => {
  counts.Row++;
  return <li>{item.name} {formatPrice(item.cents)}</li>;
};

export function ShopList() {
  const [round, setRound] = useState(0);
  const [total, setTotal] = useState(0);
  const { data = [] } = useQuery({ queryKey: ['rows', round], queryFn: fetchRows, enabled: round > 0 });
  const loadRows = () => setRound(round + 1);
  const addOne = () => setTotal((sum) => sum + 1);
  const addTwo = () => setTotal((sum) => sum + 2);
  return (
    <>
      <button id="load" onClick={loadRows}>Load</button>
      <button id="first" onClick={addOne}>One</button>
      <button data-testid="second" onClick={addTwo}>Two</button>
      <p id="total">Total {total}</p>
      <ul>{data.map((item) => <Row key={item.id} item={item} />)}</ul>
    </>
  );
}
