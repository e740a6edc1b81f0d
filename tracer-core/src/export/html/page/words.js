// Numbers and names, as the terminal's views write them.

/** @import { Fn, Summary } from './data.js' */

/** @param {number} nanos @param {boolean} [isEstimate] */
export function time(nanos, isEstimate) {
  const mark = isEstimate ? '~' : '';
  if (nanos < 1e3) return `${mark}${Math.round(nanos)} ns`;
  if (nanos < 999_950) return `${mark}${(nanos / 1e3).toFixed(1)} µs`;
  if (nanos < 999_995_000) return `${mark}${(nanos / 1e6).toFixed(2)} ms`;
  return `${mark}${(nanos / 1e9).toFixed(2)} s`;
}

/** For an axis: with no more digits than it needs. @param {number} nanos */
export function roundTime(nanos) {
  const power = Math.max(0, Math.min(3, Math.floor(Math.log10(Math.abs(nanos)) / 3 + 1e-9)));
  return nanos === 0 ? '0' : `${Number((nanos / 1000 ** power).toPrecision(9))} ${['ns', 'µs', 'ms', 's'][power]}`;
}

/** @param {number} number */
export function count(number) {
  return number.toLocaleString('en');
}

/** @param {number} number @param {string} noun */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  const share = (100 * part) / (whole || 1);
  return share > 0 && share < 1 ? '<1%' : `${share.toFixed(0)}%`;
}

/** @param {number[]} numbers */
export function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

/** Spells out control characters, and those that would reorder a line. @param {string} text */
export function printable(text) {
  const spell = (/** @type {string} */ found) => `\\u{${found.charCodeAt(0).toString(16)}}`;
  return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, spell);
}

/** @param {string} share @param {boolean} [isOfPage] Whether the client is one. */
export function shareName(share, isOfPage) {
  const names = new Map([
    ['client', isOfPage ? 'Browser' : 'JavaScript'],
    ['network', 'Network and queues'],
    ['unlinked', 'Network or untraced server'],
    ['syscalls', 'Other syscalls'],
    ['collection', 'Garbage collection'],
    ['lock', 'Wait for a lock'],
    ['pool', 'Wait for a connection'],
    ['queue', 'Wait for a thread'],
    ['native', 'Built-ins and rendering'],
  ]);
  return names.get(share) ?? share[0].toUpperCase() + share.slice(1);
}

/** @param {number} process @param {Summary} summary */
export function isPage(process, { processes }) {
  return processes.some(({ id, role }) => id === process && role === 'browser');
}

/** The share whose colour a function has, where no call says more. @param {Fn} fn */
export function shareOfKind({ kind, name }) {
  /** @type {Record<string, string>} */
  const shares = { http: 'network', message: 'network', java: 'server', sql: 'database', db: 'database', syscall: 'syscalls', gc: 'collection', js: 'client', script: 'client' };
  if (kind === 'wait') return ['lock', 'pool', 'sleep'].includes(name) ? name : (shares[name] ?? 'queue');
  return shares[kind] ?? (kind === 'lib' ? 'library' : 'native');
}
