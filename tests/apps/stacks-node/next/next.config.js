module.exports = { pageExtensions: ['mjs', 'js'], outputFileTracingRoot: `${__dirname}/..` };
