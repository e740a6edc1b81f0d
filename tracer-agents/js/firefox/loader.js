// Turns the agent's modules into their `require`. ajaxtrace applies this to them, in a bundle that
// is evaluated in Firefox's parent process, in each content process, and in each worker.

(/** @param {Record<string, (module: {exports: unknown}, require: Function) => void>} modules */
function link(modules) {
  /** @type {Map<string, {exports: unknown}>} */
  const loaded = new Map();

  /** @param {string} name */
  return function require(name) {
    let module = loaded.get(name);
    if (!module) {
      loaded.set(name, (module = { exports: {} }));
      modules[name](module, require);
    }
    return module.exports;
  };
});
