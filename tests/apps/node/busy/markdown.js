'use strict';

const { marked } = require('./marked.js');

module.exports = (text) => marked(text);
