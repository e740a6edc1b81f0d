// The address holds what is shown, as in `#request=7&q=owners`, so that a link and Back both lead there.

/** @typedef {Record<string, string | number | null | undefined>} Place The first name is the tab's. */

/** @param {Place} place What is null or empty is left out, but for the tab. */
export function addressOf(place) {
  const given = Object.entries(place).filter(([, value], at) => at === 0 || (value ?? '') !== '');
  return `#${given.map(([name, value]) => ((value ?? '') === '' ? name : `${name}=${encodeURIComponent(String(value))}`)).join('&')}`;
}

/** @param {Place} place @param {boolean} [isStep] Whether Back is to undo it, as it should a click. */
export function showInAddress(place, isStep) {
  const hash = addressOf(place);
  if (hash !== location.hash) history[isStep ? 'pushState' : 'replaceState'](null, '', hash);
}
