'use strict';
// The packages that are followed, and well-known ones that are not and are named for that.

const { REDIS_PACKAGES } = require('./redis.js');
const { SQL_PACKAGES } = require('./sql.js');

const AWAITS = 'it awaits before it calls the application, whose calls are then flows of their own';
const UNSEEN = 'ajaxtrace does not follow it, so what it sends or receives is no call of its own';

/** @param {string} name @param {RegExp} files @param {string} reason @returns {import('./modules.js').Package} */
function unfollowed(name, files, reason) {
  const lost = reason === AWAITS ? `the requests of calls that ${name} makes` : `the messages of ${name}`;
  return { name, lost, files, follow: ({ host }) => host.skip('unsupported', lost, reason) };
}

const PACKAGES = [
  ...SQL_PACKAGES,
  ...REDIS_PACKAGES,
  unfollowed('Next.js', /\/next\/dist\/server\/base-server\.js$/, AWAITS),
  unfollowed('NestJS', /\/@nestjs\/core\/nest-factory\.js$/, AWAITS),
  unfollowed('amqplib', /\/amqplib\/lib\/connection\.js$/, UNSEEN),
  unfollowed('KafkaJS', /\/kafkajs\/src\/index\.js$/, UNSEEN),
  unfollowed("MongoDB's driver", /\/mongodb\/lib\/mongo_client\.js$/, UNSEEN),
  unfollowed('ws', /\/ws\/lib\/websocket\.js$/, UNSEEN),
];

module.exports = { PACKAGES };
