'use strict';
// Follows the requests that an attached Node sends and takes.

const { followFetch } = require('./fetch.js');
const { followHttp } = require('./http.js');
const { followHttp2 } = require('./http2.js');
const { followServers } = require('./server.js');

/** @param {import('./requests.js').Requests} requests */
function followNetwork(requests) {
  const { mailbox } = requests;
  followHttp(requests);
  followHttp2(requests);
  followFetch(requests);
  /** @param {number} token @param {() => unknown} work */
  function serving(token, work) {
    mailbox.note({ type: 'bind', token });
    try {
      return work();
    } finally {
      mailbox.note({ type: 'unbind' });
    }
  }
  followServers({ newToken: () => requests.newId(), serving }, requests, true);
}

module.exports = { followNetwork };
