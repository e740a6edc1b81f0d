// Evaluated instead of the loader when ajaxtrace has given up, or died, with the port open.
require('node:inspector').close();
