'use strict';
// Where a function is in its source's text.
//
// The engine counts in bytes if it was given UTF-8, and does not say whether it was. Columns are always in UTF-16 units.

/** @param {string} text @returns {[number, number][]} For each wide character, the bytes and the units up to its end. */
function widePlaces(text) {
  let extra = 0;
  return Array.from(text.matchAll(/\P{ASCII}/gu), ({ 0: character, index }) => {
    extra += character < '\u0800' ? 1 : 2;
    return [index + character.length + extra, index + character.length];
  });
}

/** @param {[number, number][]} places @param {number} byte */
function unitAt(places, byte) {
  let [low, high] = [0, places.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (places[middle][0] <= byte) low = middle + 1;
    else high = middle;
  }
  const [bytes, units] = places[low - 1] ?? [0, 0];
  return byte - bytes + units;
}

/** @param {Debugger.Script} script @returns {number[]} Its start and its end. */
function spanOf({ source, sourceStart, sourceLength, startColumn }) {
  const [{ text }, given] = [source, [sourceStart, sourceStart + sourceLength]];
  const places = (source.widePlaces ??= widePlaces(text));
  const converted = given.map((byte) => unitAt(places, byte));
  if (source.isUtf8 === undefined && converted[0] !== given[0]) {
    const [fitsAsBytes, fitsAsUnits] = [converted, given].map(([start]) => start - text.lastIndexOf('\n', start - 1) === startColumn);
    if (fitsAsBytes !== fitsAsUnits) source.isUtf8 = fitsAsBytes;
  }
  return (source.isUtf8 ?? (text[converted[1] - 1] === '}' && text[given[1] - 1] !== '}')) ? converted : given;
}

module.exports = { spanOf };
