import react from '@vitejs/plugin-react';

export default { plugins: [react()], cacheDir: 'node_modules/.vite', build: { sourcemap: true }, server: { proxy: { '/api': process.env.API } } };
