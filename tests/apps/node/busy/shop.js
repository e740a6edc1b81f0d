'use strict';

const { createElement: make } = require('react');
const { renderToString } = require('react-dom/server');

function price(cents) { return `${Math.floor(cents / 100)}.${String(cents % 100).padStart(2, '0')}`; }
function Cell({ children }) { return make('td', { className: 'cell' }, children); }
function Row({ id }) {
  return make('tr', null, make(Cell, null, `Item ${id}`), make(Cell, null, price(id * 37)), make(Cell, null, id % 7));
}
function Table({ rows }) {
  return make('table', null, make('tbody', null, Array.from({ length: rows }, (_, id) => make(Row, { id, key: id }))));
}

function render() { return renderToString(make(Table, { rows: 200 })); }

module.exports = render;
