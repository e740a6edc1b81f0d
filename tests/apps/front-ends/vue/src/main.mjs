import { createApp } from 'vue';
import ShopList from './ShopList.vue';

createApp(ShopList).mount('#shop');
