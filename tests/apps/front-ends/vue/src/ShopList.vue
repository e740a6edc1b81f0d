<script setup>
import { ref } from 'vue';
import Row from './Row.vue';

const items = ref([]);
const total = ref(0);

async function loadRows() {
  const reply = await fetch('/api/rows');
  items.value = await reply.json();
}

function addOne() {
  total.value += 1;
}

function addTwo() {
  total.value += 2;
}
</script>

<template>
  <button id="load" @click="loadRows">Load</button>
  <button id="first" @click="addOne">One</button>
  <button data-testid="second" @click="addTwo">Two</button>
  <p id="total">Total {{ total }}</p>
  <ul><Row v-for="item in items" :key="item.id" :item="item" /></ul>
</template>
