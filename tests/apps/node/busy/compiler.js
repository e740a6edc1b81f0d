'use strict';

const typescript = require('./typescript.js');

module.exports = (_, code) => typescript.transpileModule(code, {}).outputText;
