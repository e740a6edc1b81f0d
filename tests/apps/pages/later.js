'use strict';
// A click's work goes through each kind of hand-off in turn.

const channel = new MessageChannel();
channel.port1.onmessage = function afterMessage() { queueMicrotask(afterMicrotask); };

function afterTimer() { requestAnimationFrame(afterFrame); }
function afterFrame() { channel.port2.postMessage(0); }
function afterMicrotask() { fetch('/jitter?later').then(function replied() { document.title = 'replied'; }); }
document.getElementById('go').addEventListener('click', function go() { setTimeout(afterTimer, 400); });
document.getElementById('name').addEventListener('input', function typed() {});
