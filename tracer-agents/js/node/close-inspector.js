// Evaluated instead of the loader when ajaxtrace has given up, or died, with the port open.
{
  const [{ close }, { setImmediate }] = [require('node:inspector'), require('node:timers')];
  close();
  // One SIGUSR1 asks for the port twice: by an interrupt, and at the loop's next poll.
  setImmediate(() => setImmediate(close));
}
