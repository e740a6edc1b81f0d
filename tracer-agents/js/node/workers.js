'use strict';
// Gets the agent into each worker thread, by the main thread's inspector.
//
// No worker is made to wait for that, as the main thread may be blocked, even on that worker.

const { Session } = require('node:inspector');
const { setTimeout } = require('node:timers');

const POLL_MS = 5;
/** A worker has its script's name once Node has all but set it up. */
const IS_SET_UP = 'globalThis.process?.argv?.length > 1';

/**
 * @param {string} loading The expression that loads the agent.
 * @param {() => void} onWorker
 * @param {(() => void)[]} undo
 */
function enterWorkers(loading, onWorker, undo) {
  const session = new Session();
  /** @type {Map<string, number>} How many times each has said that it is set up. */
  const waiting = new Map();

  /** @param {string} sessionId */
  function step(sessionId) {
    const yeses = waiting.get(sessionId);
    if (yeses === undefined) return;
    const params = yeses < 2 ? { expression: IS_SET_UP, silent: true } : { expression: loading, silent: true, includeCommandLineAPI: true };
    session.post('NodeWorker.sendMessageToWorker', { sessionId, message: JSON.stringify({ id: 1, method: 'Runtime.evaluate', params }) });
  }

  session.connect();
  undo.push(() => {
    waiting.clear();
    session.disconnect();
  });
  session.on('NodeWorker.attachedToWorker', ({ params: { sessionId } }) => {
    onWorker();
    waiting.set(sessionId, 0);
    setTimeout(step, 0, sessionId).unref();
  });
  session.on('NodeWorker.detachedFromWorker', ({ params: { sessionId } }) => waiting.delete(sessionId));
  session.on('NodeWorker.receivedMessageFromWorker', ({ params: { sessionId, message } }) => {
    const yeses = waiting.get(sessionId);
    if (yeses === undefined) return;
    if (yeses === 2) return void waiting.delete(sessionId);
    waiting.set(sessionId, yeses + Number(message.includes('"value":true')));
    setTimeout(step, POLL_MS, sessionId).unref();
  });
  session.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
}

module.exports = { enterWorkers };
