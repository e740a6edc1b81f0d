'use strict';

const { stringify } = JSON;

/**
 * JSON in ASCII, so that each character is a byte.
 * @param {unknown} message
 */
function toJson(message) {
  /** @param {string} character */
  const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return stringify(message).replace(/[\u0080-\uffff]/g, escape);
}

/** As `toWellFormed`, which Node 18 lacks. @param {string} text */
function wellFormed(text) {
  return text.replace(/\p{Surrogate}/gu, '\ufffd');
}

/**
 * A page's text, of a bounded length and with no half of a surrogate pair.
 * @param {string} text
 * @param {number} [limit]
 */
function bounded(text, limit = 200) {
  return wellFormed(text.length > limit ? `${text.slice(0, limit)}…` : text);
}

/**
 * @typedef {{method: string, origin: string, target: string}} Address
 * @param {string} method
 * @param {string} url
 * @param {string} [base]
 * @returns {Address | undefined} Nothing unless it is for HTTP.
 */
function addressOf(method, url, base) {
  const parsed = URL.canParse(url, base) ? new URL(url, base) : undefined;
  if (!parsed?.protocol.startsWith('http')) return undefined;
  return { method, origin: parsed.origin, target: parsed.pathname + parsed.search };
}

module.exports = { addressOf, bounded, toJson, wellFormed };
