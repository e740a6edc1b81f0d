export default {
  reporter: 'list',
  workers: 1,
  use: { baseURL: process.env.SHOP, launchOptions: { executablePath: '/usr/bin/chromium' } },
};
