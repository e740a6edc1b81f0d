import assert from 'node:assert';
import test from 'node:test';
import { triple } from './triple.mjs';

test('triples', () => assert.equal(triple(1), 3));
