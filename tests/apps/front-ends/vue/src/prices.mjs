export const counts = (globalThis.counts = { formatPrice: 0, Row: 0 });

export function formatPrice(cents) {
  counts.formatPrice++;
  return (cents / 100).toFixed(2);
}
