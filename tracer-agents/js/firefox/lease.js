'use strict';
// The parent process's end of the lease: a Unix socket with a JSON message on each line.

const { toJson } = require('../shared/text.js');

/** Writes never block. If ajaxtrace leaves this much unread, the lease ends. */
const SEGMENT_BYTES = 1 << 16;
const SEGMENTS = 1024;

/**
 * @param {string} path
 * @param {(command: any) => void} obey
 * @param {() => void} onClose
 */
function connect(path, obey, onClose) {
  const file = Cc['@mozilla.org/file/local;1'].createInstance(Ci.nsIFile);
  file.initWithPath(path);
  const service = Cc['@mozilla.org/network/socket-transport-service;1'].getService(Ci.nsISocketTransportService);
  const transport = service.createUnixDomainTransport(file);
  const output = transport.openOutputStream(0, SEGMENT_BYTES, SEGMENTS);
  const input = transport.openInputStream(0, 0, 0).QueryInterface(Ci.nsIAsyncInputStream);
  const reader = Cc['@mozilla.org/scriptableinputstream;1'].createInstance(Ci.nsIScriptableInputStream);
  reader.init(input);

  let isOpen = true;
  function close() {
    if (!isOpen) return;
    isOpen = false;
    input.close();
    output.close();
    onClose();
  }

  let unfinished = '';
  function read() {
    let lines;
    try {
      lines = (unfinished + reader.readBytes(reader.available())).split('\n');
    } catch {
      return close();
    }
    unfinished = lines.pop() ?? '';
    input.asyncWait(read, 0, 0, Services.tm.currentThread);
    // Each character is still a byte of UTF-8.
    lines.forEach((line) => obey(JSON.parse(decodeURIComponent(escape(line)))));
  }
  input.asyncWait(read, 0, 0, Services.tm.currentThread);

  /** @param {import('../shared/messages.js').Message} message */
  function send(message) {
    const line = `${toJson(message)}\n`;
    try {
      if (isOpen && output.write(line, line.length) < line.length) close();
    } catch {
      close();
    }
  }
  return { send, close };
}

module.exports = { connect };
