'use strict';
// The packages that are followed, and well-known ones that are not and are named for that.

const UNFOLLOWED = require('../shared/unfollowed.json');
const { FRAMEWORKS } = require('./frameworks.js');
const { REDIS_PACKAGES } = require('./redis.js');
const { SQL_PACKAGES } = require('./sql.js');
const { WEBSOCKET_PACKAGES } = require('./websockets.js');

const UNSEEN = 'ajaxtrace does not follow it, so what it sends or receives is no call of its own';

/** @param {[name: string, file: string]} entry @returns {import('./modules.js').Package} */
function unfollowed([name, file]) {
  const files = new RegExp(`/${file.replaceAll('.', '\\.')}$`);
  const lost = `the messages of ${name}`;
  return { name, lost, files, follow: ({ host }) => host.skip('unsupported', lost, UNSEEN) };
}

const PACKAGES = [
  ...FRAMEWORKS,
  ...SQL_PACKAGES,
  ...REDIS_PACKAGES,
  ...WEBSOCKET_PACKAGES,
  ...Object.entries(UNFOLLOWED).map(unfollowed),
];

module.exports = { PACKAGES };
