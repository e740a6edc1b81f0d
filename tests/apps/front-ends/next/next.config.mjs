export default { productionBrowserSourceMaps: true, allowedDevOrigins: ['127.0.0.1'] };
