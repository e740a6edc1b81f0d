<script setup>
import { counts, formatPrice } from './prices.mjs';

defineProps(['item']);
counts.Row++;
</script>

<template>
  <li>{{ item.name }} {{ formatPrice(item.cents) }}</li>
</template>
