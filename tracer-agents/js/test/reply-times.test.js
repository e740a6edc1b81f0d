'use strict';

const assert = require('node:assert/strict');
const { test } = require('node:test');
const { ReplyTimes } = require('../firefox/reply-times.js');

class Channel extends Map {
  asyncOpenTime = 0;
  responseStartTime = 0;
  hasKey = this.has;
  getPropertyAsDouble = this.get;
  setPropertyAsDouble = this.set;
  QueryInterface = () => this;
}

globalThis.Ci = { nsIWritablePropertyBag2: Channel, nsITimedChannel: Channel };
globalThis.ChromeUtils = { dateNow: () => 100 };

/** We hear of the opening at 100,000 µs. The channel then reports `later`. */
function replyTime(earlier, later) {
  const [times, channel] = [new ReplyTimes('session'), Object.assign(new Channel(), earlier)];
  times.opening(channel);
  return times.of(Object.assign(channel, later));
}

test('a channel whose times are right keeps them', () => {
  assert.equal(replyTime({}, { asyncOpenTime: 100_020, responseStartTime: 101_000 }), 101_000);
});

test('a channel whose times are 5 ms early has its reply after its opening, and not late', () => {
  assert.equal(replyTime({}, { asyncOpenTime: 95_020, responseStartTime: 96_000 }), 100_980);
});

test('an opening that was inherited moves nothing, and a reply with no time gets none', () => {
  assert.equal(replyTime({ asyncOpenTime: 50_000 }, { responseStartTime: 101_000 }), 101_000);
  assert.equal(replyTime({}, { asyncOpenTime: 95_020 }), 0);
});
