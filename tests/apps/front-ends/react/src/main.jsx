import { QueryClient, QueryClientProvider } from '@tanstack/react-query';
import { createRoot } from 'react-dom/client';
import { ShopList } from './shop.jsx';

createRoot(document.getElementById('shop')).render(<QueryClientProvider client={new QueryClient()}><ShopList /></QueryClientProvider>);
