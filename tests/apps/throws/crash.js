'use strict';

function fail() {
  throw new RangeError('thrown');
}

async function reject(make) {
  await null;
  throw make(new TypeError('rejected'));
}

if (process.argv[2] === 'throw') fail();
else reject((error) => error);
