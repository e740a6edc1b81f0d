'use strict';
// Follows servers and packages. Timers and streams are left alone until a first request has come.

const { followCallbacks } = require('./callbacks.js');
const { followPackages } = require('./modules.js');
const { PACKAGES } = require('./packages.js');
const { followServers } = require('./server.js');
const { followStreams } = require('./streams.js');

/** @param {import('./requests.js').Requests} requests @param {boolean} knowsSockets */
function followServing(requests, knowsSockets) {
  followServers(requests, knowsSockets);
  const followModules = followPackages(requests, PACKAGES);
  /** @type {(() => void) | undefined} */
  let followBuiltIns;
  requests.beforeServing = () => {
    if (!followBuiltIns) followStreams(requests);
    (followBuiltIns ??= followCallbacks(requests))();
    followModules();
  };
}

module.exports = { followServing };
