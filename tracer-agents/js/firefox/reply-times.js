'use strict';
// When the first byte of a channel's reply was read.
//
// A channel converts its times by one reading of the wall clock and a later one of the monotonic
// clock. If its thread lost the CPU between the two, they are all early by that long, and a reply
// can seem to precede its request. A reading of our own, just before the channel takes the time of
// its opening, shows the least that they are early by.

const { propertyOf } = require('./xpcom.js');

class ReplyTimes {
  #property;

  /** @param {string} session */
  constructor(session) {
    this.#property = `${session}-opening`;
  }

  /** @param {Xpcom} channel */
  opening(channel) {
    if (!(channel instanceof Ci.nsIWritablePropertyBag2 && channel instanceof Ci.nsITimedChannel)) return;
    // One that replaces another may have been given that one's time.
    if (channel.asyncOpenTime === 0) channel.setPropertyAsDouble(this.#property, ChromeUtils.dateNow() * 1000);
  }

  /** @param {Xpcom} channel @returns {number} In microseconds since 1970, or 0 if it has none. */
  of(channel) {
    const { asyncOpenTime, responseStartTime } = channel.QueryInterface(Ci.nsITimedChannel);
    const earlyBy = (propertyOf(channel, this.#property) ?? 0) - asyncOpenTime;
    return asyncOpenTime && responseStartTime && responseStartTime + Math.max(Math.floor(earlyBy), 0);
  }
}

module.exports = { ReplyTimes };
