'use strict';
// Says whose work a library's code does, after it has awaited.
//
// A scope opens where a request or a call hands over to a library. The promises that the library
// makes there inherit it, and so do theirs. Those that traced code makes do not, since they may be
// a shared queue's.

const { queueMicrotask } = globalThis;
const { nextTick } = process;

/**
 * Stands for a call, or for a request that is being served. Only its host can read it.
 * @typedef {any} Mark
 */

/**
 * What an attached program and a launched one each know of their calls.
 * @typedef {object} Calls
 * @property {() => unknown} innermost Tells the innermost traced call from any other. It is falsy if there is none.
 * @property {() => Mark} mark Of that call.
 * @property {(mark: Mark, isGiven?: boolean) => void} own Root calls and requests are now for this one, while its
 *   request lasts. With `isGiven`, only a callback that it has given is.
 * @property {<T>(mark: Mark, work: () => T) => T} takeUp Runs work for this call or for nobody, whoever is on the stack.
 * @property {<T>(token: number, work: () => T) => T} serving Runs work for a served request, likewise.
 * @property {(callback: Function) => boolean} isTraced
 * @property {(callback: Function) => boolean} mayBeGiven Whether it may be the innermost call's own, which that is giving to us.
 * @property {() => boolean} isBlind Whether some of the application passes for a library.
 */

/**
 * @typedef {object} Scope
 * @property {Mark} mark It is made only if something inherits the scope.
 * @property {boolean} isTrusted Whether the library is known to do nobody else's work in it.
 * @property {number} aloneAt The count of arrivals, if no other request was open.
 */

class Scopes {
  /** @type {Set<number>} The served requests that have not ended. */
  open = new Set();
  #arrivals = 0;
  /** The request that has the thread, if it got that by `serving`. */
  #bound = 0;
  /** @type {Scope | undefined} */
  #current;
  /** @type {unknown} The call that was innermost when that began. */
  #base;
  /** @type {Scope | undefined} The newest, until the event loop turns. */
  #fresh;
  /** @type {(() => void) | undefined} */
  onFirstRequest;

  /** @param {Calls} calls */
  constructor(calls) {
    this.calls = calls;
  }

  /** @param {number} token */
  arrived(token) {
    this.open.add(token);
    this.#fresh = undefined;
    if (++this.#arrivals === 1) this.onFirstRequest?.();
  }

  /** The scope of a promise or a timer that is made now. */
  inherited() {
    const scope = this.#current;
    if (scope === undefined || (this.calls.innermost() || 0) !== this.#base) return undefined;
    if (scope.mark === undefined) {
      scope.mark = this.calls.mark();
      this.#refresh();
    }
    return scope;
  }

  #refresh() {
    const isDue = this.#fresh !== undefined;
    this.#fresh = this.#current;
    if (!isDue) queueMicrotask(this.#expireAfterMicrotasks);
  }

  #expire = () => (this.#fresh = undefined);
  #expireAfterMicrotasks = () => nextTick(this.#expire);

  /**
   * A reaction or a timer begins, or with no scope ends. An unknown library may have a queue, so it
   * counts only if it has not waited for the event loop, or has had no other request to work for.
   * @param {Scope | undefined} scope
   */
  enter(scope) {
    const isValid = scope !== undefined
      && (scope === this.#fresh || scope.aloneAt === this.#arrivals || (scope.isTrusted && !this.calls.isBlind()));
    if (!isValid && this.#current === undefined) return;
    this.#current = isValid ? scope : undefined;
    this.#base = 0;
    this.calls.own(this.#current?.mark);
  }

  /** The mark of the call that the running code works for. */
  owner() {
    return this.inherited()?.mark ?? (this.calls.innermost() ? this.calls.mark() : undefined);
  }

  /**
   * @template T
   * @param {Mark} mark @param {boolean} isTrusted @param {() => T} work
   */
  #run(mark, isTrusted, work) {
    const [outer, base] = [this.#current, this.#base];
    this.#current = { mark, isTrusted, aloneAt: this.open.size === 1 ? this.#arrivals : -1 };
    this.#base = this.calls.innermost() || 0;
    try {
      return work();
    } finally {
      this.#current = outer;
      this.#base = base;
    }
  }

  /**
   * Runs work for a served request.
   * @template T
   * @param {number} token @param {() => T} work
   */
  serving(token, work) {
    const outer = this.#bound;
    if (token === outer) return this.#run(undefined, false, work);
    this.#bound = token;
    try {
      return this.calls.serving(token, () => this.#run(undefined, false, work));
    } finally {
      this.#bound = outer;
    }
  }

  /**
   * Runs work for the call with this mark, or with none for nobody, whoever is on the stack.
   * @template T
   * @param {Mark} mark @param {() => T} work
   */
  takingUp(mark, work) {
    const [bound, outer] = [this.#bound, this.#current];
    this.#bound = 0;
    this.#current = undefined;
    try {
      return this.calls.takeUp(mark, work);
    } finally {
      this.#bound = bound;
      this.#current = outer;
    }
  }

  /**
   * Runs a step of a framework that keeps its requests apart, for whoever has called it.
   * @template T
   * @param {() => T} work
   */
  trusting(work) {
    const mark = this.owner();
    if (mark === undefined) return work();
    return this.#run(mark, true, () => {
      this.#refresh();
      return work();
    });
  }

  /**
   * Runs a function of the application's that Node calls for the call with this mark.
   * @template T
   * @param {Mark} mark @param {() => T} work @param {boolean} [isGiven]
   */
  owning(mark, work, isGiven) {
    this.calls.own(mark, isGiven);
    try {
      return work();
    } finally {
      this.calls.own(this.#current?.mark);
    }
  }
}

module.exports = { Scopes };
