import '../../../../src/app/components.js';
import { parsePipeline } from '../../../../src/app/settings/parse.js';
import { readModel } from '../../../../src/learning/model-file.js';
import { settingsFor } from '../../../../src/training/negotiation/spec.js';
import { fixture } from '../../../support/cli.js';
import { aggregate, eventsOf, HOUR, MINUTE, plain, range } from './support.js';

export const AGGREGATES = [
  aggregate('count', 10 * MINUTE),
  aggregate('mean', HOUR, MINUTE),
  aggregate('distinct', HOUR, 0, 'other'),
  aggregate('lastText', undefined, 0, 'other'),
];
export const PARTITIONS = ['p0', 'p1', 'p2'].map((name) => ({ name, identity: 'one', origin: 0 }));

/** Does what a trainer does before it reads. */
export async function prepare(cluster, settings = {}) {
  const { spec } = await readModel(fixture('formats/v1/clicks.model'));
  await cluster.connect();
  await cluster.configure(settingsFor(parsePipeline({ source: { simulate: {} }, ...settings }, ''), spec));
  await cluster.claim(PARTITIONS);
}

export const send = async (history, rows, reader = 'examples', identity?) =>
  plain(await history.observe(eventsOf(rows, AGGREGATES, reader, identity)));

/** Returns the values of the first 60 keys, at the time of the last row. */
export async function valuesAfter(history, rows) {
  const probes = range(60, (key) => ({ time: rows.at(-1).time, key, other: 1e6 + key }));
  return plain(await history.read(eventsOf(probes, AGGREGATES)));
}
