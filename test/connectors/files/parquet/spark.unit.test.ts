// Spark wrote these files, and the JSON that they are compared with.
import { expect, test } from 'vitest';
import { fixture } from '../../../support/cli.js';
import { featuresOf } from './support.js';

test.for(['clicks', 'legacy.parquet', 'version-2.parquet'])('Spark’s %s has the features of its JSON', async (name) => {
  const expected = await featuresOf(fixture('parquet/clicks.jsonl'));
  expect(expected.rows).toHaveLength(60);
  expect(await featuresOf(fixture(`parquet/${name}`))).toEqual(expected);
});
