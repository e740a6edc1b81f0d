'use strict';

/** Lets a subclass put private fields, which the program cannot see, on any object. */
class Stamped {
  /** @param {object} object */
  constructor(object) {
    return object;
  }
}

module.exports = { Stamped };
