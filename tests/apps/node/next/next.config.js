'use strict';

module.exports = { pageExtensions: ['mjs'] };
