'use strict';
// The packages that are followed, and well-known ones that are not and are named for that.

const { FRAMEWORKS } = require('./frameworks.js');
const { REDIS_PACKAGES } = require('./redis.js');
const { SQL_PACKAGES } = require('./sql.js');
const { WEBSOCKET_PACKAGES } = require('./websockets.js');

const UNSEEN = 'ajaxtrace does not follow it, so what it sends or receives is no call of its own';

/** @param {string} name @param {RegExp} files @returns {import('./modules.js').Package} */
function unfollowed(name, files) {
  const lost = `the messages of ${name}`;
  return { name, lost, files, follow: ({ host }) => host.skip('unsupported', lost, UNSEEN) };
}

const PACKAGES = [
  ...FRAMEWORKS,
  ...SQL_PACKAGES,
  ...REDIS_PACKAGES,
  ...WEBSOCKET_PACKAGES,
  unfollowed('amqplib', /\/amqplib\/lib\/connection\.js$/),
  unfollowed('KafkaJS', /\/kafkajs\/src\/index\.js$/),
  unfollowed("MongoDB's driver", /\/mongodb\/lib\/mongo_client\.js$/),
  unfollowed('mysql', /\/mysql\/lib\/Connection\.js$/),
  unfollowed('tedious', /\/tedious\/lib\/connection\.js$/),
  unfollowed('uWebSockets.js', /\/uWebSockets\.js\/uws\.js$/),
];

module.exports = { PACKAGES };
