'use strict';
// An Express application that makes five calls a request.

function idOf(request) { return Number(request.params.id); }
function find(id) { return { id, name: `Item ${id}` }; }
function describe(item) { return item.name; }
function allow(request, response, next) { next(); }
function show(request, response) { response.send(describe(find(idOf(request)))); }

const app = require(`${process.env.PACKAGES}/express`)().use(allow).get('/item/:id', show);
const server = app.listen(0, '127.0.0.1', () => console.log('ready', server.address().port));
