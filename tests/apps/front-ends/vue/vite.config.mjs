import vue from '@vitejs/plugin-vue';

export default { plugins: [vue()], cacheDir: 'node_modules/.vite', build: { sourcemap: true }, server: { proxy: { '/api': process.env.API } } };
