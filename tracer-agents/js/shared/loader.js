// Turns modules into their `require`, where there is no file system to load them from. ajaxtrace
// applies this to an agent's modules, by their paths within this folder.

(/**
 * @param {Record<string, (module: {exports: unknown}, require: Function) => void>} modules
 * @param {(name: string) => unknown} builtin Gives Node's own modules.
 */
function link(modules, builtin) {
  /** @type {Map<string, {exports: unknown}>} */
  const loaded = new Map();

  /** @param {string} path */
  return function load(path) {
    let module = loaded.get(path);
    if (!module) {
      loaded.set(path, (module = { exports: {} }));
      const folder = path.slice(0, path.indexOf('/') + 1);
      modules[path](module, (/** @type {string} */ name) => {
        if (!name.startsWith('.')) return builtin(name);
        return load(name.startsWith('../') ? name.slice(3) : folder + name.slice(2));
      });
    }
    return module.exports;
  };
});
