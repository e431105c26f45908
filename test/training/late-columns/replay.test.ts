import { expect, test } from 'vitest';
import { modelOf } from '../../../src/parameter-server/checkpoints/saved.js';
import { formatKey } from '../../../src/records/features/hash.js';
import { Parser } from '../../../src/records/parser.js';
import { Coverage } from '../../../src/records/stream/ranges.js';
import { IS_SOAK } from '../../support/soak.js';
import { Chance } from '../recovery/simulated/chance.js';
import { rowAt } from '../recovery/simulated/topic.js';
import { STORM_MS, World } from '../recovery/simulated/world.js';
import './support.js';

const SEEDS = process.env.SEED ? [Number(process.env.SEED)] : [...Array(IS_SOAK ? 300 : 4).keys()];
const ROWS = 60;
const TAGS = 6;

/** Every row has tags of its own, which fall on different shards. The trainers' first records have none. */
function topicOf(chance) {
  return [0, 1].map((index) => {
    const rows = Array.from({ length: ROWS }, (_, offset) => {
      const tags = Array.from({ length: TAGS }, (_, tag) => `t${index}-${offset}-${tag}`);
      const row = rowAt(offset, 0, [['tags', tags]], chance.between(0, 1));
      // The pause outlasts the reading ahead, so that some rows are learned while the column waits.
      return { ...row, arrival: offset < 5 ? 0 : 1200 + (offset * STORM_MS) / ROWS };
    });
    return { name: `partition ${index}`, index, origin: 0, rows, end: ROWS };
  });
}

function tagKeysOf({ text }, parser) {
  const bytes = Buffer.from(text);
  parser.parse({
    layout: { format: 'json' },
    bytes,
    count: 1,
    starts: Int32Array.of(0),
    ends: Int32Array.of(bytes.length),
  });
  const { keys } = parser.encoder.rows;
  return Array.from({ length: TAGS }, (_, at) => formatKey(keys[2 * at], keys[2 * at + 1]));
}

test('through faults, every shard learns a late column from the stored position on', { timeout: 600_000 }, async () => {
  let parser: Parser;
  let seedsWithBoth = 0;
  for (const seed of SEEDS) {
    const chance = new Chance(seed);
    const topic = topicOf(chance);
    const world = new World(chance, topic);
    const counts = await world.run();
    const states = await world.savedStates();
    const { spec } = modelOf(states);
    parser ??= new Parser({ ...spec, columns: [] }, 'learn');
    const revisions = states[0].header.columnRevisions;
    const before = new Coverage(revisions[0].read);
    const learned = topic.flatMap(({ name, rows }) =>
      rows.map((row) => {
        const expected = before.of(name).has(row.at) ? undefined : 1;
        const found = tagKeysOf(row, parser).map((key) => counts.get(key));
        expect(found, `SEED=${seed}, ${name}, offset ${row.offset}`).toEqual(Array(TAGS).fill(expected));
        return expected;
      }),
    );
    if (new Set(learned).size === 2) seedsWithBoth++;
  }
  expect(seedsWithBoth).toBeGreaterThanOrEqual(SEEDS.length / 2);
});
