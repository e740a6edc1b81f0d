'use strict';
// Tells the recorder what each event is for: a user's action, the page's load, a reply or a message.

const { viewOf } = require('../page/frames.js');
const { Input } = require('../page/input.js');
const { followPorts } = require('./deferred.js');

/** @typedef {import('../page/turns.js').Context} Context */

const scope = /** @type {any} */ (globalThis);

/**
 * @param {import('./recorder.js').PageRecorder} recorder It has given out no token yet, as ajaxtrace knows the load by the first.
 * @param {(event: Event) => Context | undefined} replyOf
 * @param {() => void} onLoaded
 */
function followEvents(recorder, replyOf, onLoaded) {
  // A worker has no `event`.
  if (!scope.document) return;
  const { turns } = recorder;
  const post = scope.scheduler.postTask.bind(scope.scheduler);
  const view = viewOf(scope, { soon: (work) => void post(work, { priority: 'user-blocking' }), isLive: () => recorder.isLive });
  const first = turns.fresh('navigation');
  /** @type {Context | undefined} */
  let load = scope.location.protocol.startsWith('http') ? { ...first, cause: first.flow.token } : undefined;
  const input = new Input(scope, turns, view, () => load);
  first.flow.frames = recorder.frames = input.frames;
  recorder.loading = () => load;

  /** @type {WeakMap<object, Context>} */
  const messages = new WeakMap();
  followPorts(recorder, messages);
  recorder.currentEvent = /** @type {any} */ (Object.getOwnPropertyDescriptor(scope, 'event')).get.bind(scope);
  recorder.contextOf = (event) => messages.get(event) ?? replyOf(event) ?? input.contextOf(event);
  // The listener below has marked the start of an input's, and a reply's begin as soon as it is made.
  recorder.startOf = (event) => {
    const isReply = event.target instanceof scope.XMLHttpRequest;
    return messages.has(event) || event === heard ? 0 : turns.now() - (isReply ? (view.pageTime() - event.timeStamp) * 1e6 : 0);
  };
  /** @type {Event | undefined} */
  let heard;
  recorder.whenStopped.push(input.listen((event, isChange) => {
    if (recorder.stack.top !== null) return;
    heard = event;
    recorder.libraries.mark();
    const context = recorder.here();
    if (isChange) turns.act(context);
  }, () => {
    load = undefined;
    onLoaded();
  }));
}

module.exports = { followEvents };
