// A reporter for `node --test` that prints no times.

module.exports = async function* verdicts(events) {
  for await (const { type, data } of events) if (/pass|fail/.test(type)) yield `${type} ${data.name}\n`;
};
