import { HttpClient } from '@angular/common/http';
import { Component, Injectable, inject, input, signal } from '@angular/core';
import { firstValueFrom, map } from 'rxjs';

type Item = { id: number; name: string; cents: number };
const counts = { formatPrice: 0, Row: 0 };
Object.assign(globalThis, { counts });

export function formatPrice(cents: number) {
  counts.formatPrice++;
  return (cents / 100).toFixed(2);
}

@Injectable({ providedIn: 'root' })
export class Stock {
  private http = inject(HttpClient);

  rows() {
    return this.http.get<Item[]>('/api/rows').pipe(map((items) => items.reverse()));
  }
}

@Component({ selector: 'shop-row', template: '<li>{{ item().name }} {{ price() }}</li>' })
export class Row {
  item = input.required<Item>();

  constructor() {
    counts.Row++;
  }

  price() {
    return formatPrice(this.item().cents);
  }
}

@Component({
  selector: 'shop-list',
  imports: [Row],
  template: `
    <button id="load" (click)="loadRows()">Load</button>
    <button id="first" (click)="addOne()">One</button>
    <button data-testid="second" (click)="addTwo()">Two</button>
    <p id="total">Total {{ showTotal() }}</p>
    <ul>@for (item of items(); track item.id) { <shop-row [item]="item" /> }</ul>`,
})
export class ShopList {
  private stock = inject(Stock);
  items = signal<Item[]>([]);
  total = signal(0);

  async loadRows() {
    this.items.set(await firstValueFrom(this.stock.rows()));
  }

  addOne() {
    this.total.set(this.total() + 1);
  }

  addTwo() {
    this.total.set(this.total() + 2);
  }

  showTotal() {
    return this.total();
  }
}
