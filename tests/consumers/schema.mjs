// schema.mjs SCHEMA FILE. Fails unless the file is valid, and has no field that the schema lacks.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { Ajv2020 } from 'ajv/dist/2020.js';

const [schema, file] = process.argv.slice(2).map((path) => readFileSync(path, 'utf8'));
// The schema itself allows more, since later versions may add fields.
const closed = JSON.parse(schema, (_, value) => (value?.properties ? { additionalProperties: false, ...value } : value));
const validate = new Ajv2020({ allowUnionTypes: true }).compile(closed);
assert.ok(validate(JSON.parse(file)), JSON.stringify(validate.errors));
