'use strict';
// What Node and Bun are told to load first, in every process and worker of a launched command.
// They die if they cannot, so ajaxtrace puts a copy where every user can read it, with the agent's
// folder filled in. It must parse in any Node, however old.

try {
  var versions = process.versions;
  var isRecent = versions.bun || parseInt(versions.node, 10) >= 20;
  // Deno reads Node's options too. And native code has no place under Node's permission model.
  if (isRecent && !versions.deno && !process.permission) {
    var bundle = 'AGENT_FOLDER' + '/launch/bundle.cjs';
    var load = require(bundle);
    delete require.cache[bundle];
    load('launch/agent.js').preload(__filename);
  }
  // Bun would forget that it is loading this.
  if (!versions.bun) delete require.cache[__filename];
  // eslint-disable-next-line no-unused-vars -- An old Node needs the name.
} catch (error) {
  // The program runs untraced, and ajaxtrace names it.
}
