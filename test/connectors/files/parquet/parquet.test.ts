// Files from pyarrow, DuckDB and pandas are read as the records that Python wrote as JSON.
import { execFileSync } from 'node:child_process';
import { copyFileSync, cpSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { parquetMetadata } from 'hyparquet';
import { afterAll, beforeEach, describe, expect, test } from 'vitest';
import { FreshetError } from '../../../../src/base/errors.js';
import { END_OF_PARTITION, position } from '../../../../src/records/stream/ranges.js';
import { fixture, freshet, scratch, succeed, train } from '../../../support/cli.js';
import { needs } from '../../../support/needs.js';
import { PYTHON } from '../../../support/peers.mjs';
import { useS3 } from '../../../support/s3.js';
import { IS_SOAK } from '../../../support/soak.js';
import { featuresOf, jsonRecords, linesIn, linesOf, open, recordsIn, signal } from './support.js';

let folder: string | undefined;
const written = (name) => join(folder, name);

beforeEach((context) => {
  if (folder) return;
  needs(context, 'parquet-writers');
  folder = mkdtempSync(join(tmpdir(), 'freshet-test-'));
  execFileSync(PYTHON, [join(import.meta.dirname, 'write.py'), folder, fixture('')], { stdio: 'inherit' });
});
afterAll(() => folder && rmSync(folder, { recursive: true }));

/** Returns a copy of a file in which the chosen columns of the chosen row groups are overwritten. */
function withDestroyed(name, isChosen) {
  const bytes = readFileSync(written(name));
  for (const [group, { columns }] of parquetMetadata(bytes).row_groups.entries()) {
    for (const { meta_data: column } of columns) {
      const start = Number(column.dictionary_page_offset ?? column.data_page_offset);
      if (isChosen(column.path_in_schema[0], group))
        bytes.fill(255, start, start + Number(column.total_compressed_size));
    }
  }
  return scratch()('destroyed.parquet', bytes);
}

describe('values', () => {
  test('every codec, encoding, page version and writer gives the same records', async () => {
    const expected = await linesOf(written('events/none.parquet'));
    expect(expected.map((line) => JSON.parse(line))).toEqual(jsonRecords(written('events.jsonl')));
    const names = readdirSync(written('events'));
    expect(names).toHaveLength(16);
    for (const name of names) expect(await linesOf(written(`events/${name}`)), name).toEqual(expected);
  });

  test.for([
    ['inferred kinds', 'snappy', {}],
    ['INT96 times', 'spark', {}],
    ['numbers and times as categories', 'snappy', { input: { categorical: ['share', 'price', 'score', 'born'] } }],
    ['crosses', 'snappy', { input: { crosses: [['visits', 'seen']], ignore: ['device.*', 'counts'], id: 'user_id' } }],
    ['raw values', 'snappy', { model: { type: 'gbdt' } }],
  ])('a row has the features of the same record in JSON, with %s', async ([, name, sections]) => {
    const expected = await featuresOf(written('events.jsonl'), sections);
    expect(expected.rows).toHaveLength(1500);
    expect(await featuresOf(written(`events/${name}.parquet`), sections)).toEqual(expected);
  });

  test('a float is the shortest decimal of its own precision, and NaN is missing', async () => {
    expect(await recordsIn(written('floats.parquet'))).toEqual(jsonRecords(written('floats.jsonl')));
  });

  test('each type has its documented text', async () => {
    const uuid = '"uuid":"00112233-4455-6677-8899-aabbccddeeff"';
    const fromArrow = [
      '"u8":255,"u32":4294967295,"u64":18446744073709551615,"i64":-9223372036854775808',
      `"wide":-12345678901234567890123456789.0000001,"huge":1${'0'.repeat(70)},"tiny":0.0005,"zero":0.0`,
      '"nanos":"1969-12-31T23:59:59.999999999Z","far":null',
      '"leap":"2000-02-29","first":"0001-01-01","last":"9999-12-31","clock":"23:05:07.000120"',
      `"bytes":"AP8Q","unmarked":"Oslo","fixed":"AQI=",${uuid}`,
      String.raw`"json":{"id": 9007199254740993},"broken":"1,\"click\":0"`,
      String.raw`"category":"a","nothing":null,"infinite":-Infinity,"by_number":{"7":"x"},"odd \"name\"":1`,
    ];
    expect(await linesOf(written('types.parquet'))).toEqual([`{${fromArrow}}`]);
    const fromDuckDb = [
      `"enum":"b","interval":{"months":1,"days":2,"milliseconds":3000},${uuid},"json":[1, 2],"amount":12.5`,
      '"zoned":"2024-03-01T08:00:00Z","never":null,"by_list":[{"key":[1],"value":2}]',
    ];
    expect(await linesOf(written('duckdb-types.parquet'))).toEqual([`{${fromDuckDb}}`]);
  });

  test('an index of pandas is a column only if it has a name, or the settings give it a role', async () => {
    const rows = [
      { click: 1, city: 'a' },
      { click: 0, city: 'b' },
    ];
    expect(await recordsIn(written('named-index.parquet'))).toEqual(rows);
    expect(await recordsIn(written('unnamed-index.parquet'))).toEqual(rows);
    const { rows: withIds } = await featuresOf(written('unnamed-index.parquet'), {
      input: { id: '__index_level_0__' },
    });
    expect(withIds.map(({ id }) => id)).toEqual(['7', '3']);
  });

  test('a row over the size limit is a bad record, and the others are read', async () => {
    const { rows, rejected } = await featuresOf(written('long.parquet'), { input: { limits: { recordBytes: 1000 } } });
    expect(rows).toHaveLength(1);
    expect(rejected.map(({ record, reason }) => `${record} ${reason}`)).toEqual(['1 too_large', '2 too_large']);
  });
});

describe('several files', () => {
  test.for(['arrow-folders', 'duckdb-folders'])('the folders of %s become columns', async (name) => {
    const expected = jsonRecords(written('folders.jsonl')).map((record) =>
      record.site === 'true' ? { ...record, site: true } : record,
    );
    const records = await recordsIn(written(name));
    expect(records).toHaveLength(4);
    expect(records).toEqual(expect.arrayContaining(expected));
  });

  test('a state tells equal files in different folders apart, and still recognises a copy', async () => {
    const copy = scratch()('copy');
    cpSync(written('arrow-folders'), copy, { recursive: true });
    const { source, log } = await open([written('arrow-folders'), copy]);
    await source.plan([]);
    expect(source.partitionsOf(0)).toHaveLength(4);
    expect(log.lines.filter((line) => line.includes('holds the same rows'))).toHaveLength(4);
  });

  test('files may be empty or lack columns, but one with none of the model’s is refused', async () => {
    const mixed = await open(['empty', 'small', 'named-index'].map((name) => written(`${name}.parquet`)));
    const spec = await mixed.inferSpec();
    expect(await mixed.lines(spec)).toHaveLength(42);
    expect(mixed.log.lines.filter((line) => line.includes('lacks'))).toEqual([
      expect.stringMatching(/named-index.parquet lacks the column "user_id", "visits"/),
    ]);
    await expect((await open(written('other.parquet'))).lines(spec)).rejects.toThrow(/other.parquet does not fit/);
    await expect((await open(written('empty.parquet'))).inferSpec()).rejects.toThrow(/empty.parquet has no rows/);
  });

  test('the expected number of records comes from the footer, and progress ends at 1', async () => {
    const { source } = await open(written('events/zstd.parquet'));
    expect((await source.estimate()).expectedRecords).toBeCloseTo(1500);
    for await (const _ of source.read({ resume: async () => [0n], signal }));
    expect(source.progress()).toBeCloseTo(1);
  });
});

describe('reading only what is needed', () => {
  async function columnsRead(sections) {
    const opened = await open(written('small.parquet'), sections);
    return Object.keys(JSON.parse((await opened.lines(await opened.inferSpec()))[0]));
  }

  test('an ignored column is never decoded', async () => {
    const sections = { input: { ignore: ['note'] } };
    const spec = await (await open(written('many-groups.parquet'), sections)).inferSpec();
    const destroyed = withDestroyed('many-groups.parquet', (column) => column === 'note');
    expect((await (await open(destroyed, sections)).lines(spec)).at(-1)).toBe('{"click":1,"row":"r59999"}');
    await expect(linesOf(destroyed)).rejects.toThrow(/damaged/);
  });

  test('an ignored column is read if anything else names it', async () => {
    const input = { ignore: ['*'], categorical: ['city'] };
    const outcomes = { source: { files: ['orders.csv'] }, key: 'user_id', time: 'seen', wait: '1h' };
    const module = scratch()('filter.mjs', 'export const filter = () => true;');
    const ignoring = (name) => ({ ...input, ignore: ['*', name] });
    expect(await columnsRead({ input: ignoring('counts') })).toEqual(['click', 'city']);
    expect(await columnsRead({ input: { ...ignoring('counts'), numeric: ['*.week'] } })).toContain('counts');
    expect(await columnsRead({ input, evaluation: { by: 'Device.OS' } })).toContain('device');
    expect(await columnsRead({ input, outcomes })).toEqual(expect.arrayContaining(['user_id', 'seen']));
    expect(await columnsRead({ input: { ...input, module } })).toHaveLength(16);
    expect(await columnsRead({ input, challengers: { all: { input: { ignore: [] } } } })).toHaveLength(16);
  });

  test('a column that something else names keeps its exact spelling', async () => {
    const opened = await open(written('events/none.parquet'), { evaluation: { by: 'visits', time: 'seen' } });
    const named = ({ visits, seen }) => ({ visits, seen });
    const records = (await opened.lines(await opened.inferSpec())).map((line) => JSON.parse(line));
    expect(records.map(named)).toEqual(jsonRecords(written('events.jsonl')).map(named));
  });

  test('reading resumes at a row, and the row groups before it are never decoded', async () => {
    const expected = await linesOf(written('events/groups.parquet'));
    const { source } = await open(withDestroyed('events/groups.parquet', (_, group) => group < 7));
    for (const first of [700, 701, 799, 1499, 1500]) {
      const lines = [];
      let reached = position(first);
      for await (const piece of source.read({ resume: async () => [position(first)], signal })) {
        expect(piece.start).toBe(reached);
        if (piece.spans.count > 0) expect(piece.spans.offsets[0]).toBe(first + lines.length);
        lines.push(...linesIn(piece));
        reached = piece.end;
      }
      expect(reached).toBe(END_OF_PARTITION);
      expect(lines).toEqual(expected.slice(first));
    }
  });

  test('a row group that is read in parts gives the same rows as small ones', async () => {
    const lines = await linesOf(written('one-group.parquet'));
    expect(lines).toHaveLength(60_000);
    expect(lines.join() === (await linesOf(written('many-groups.parquet'))).join()).toBe(true);
  });
});

describe('files that are refused', () => {
  test('an encrypted, cut, gzipped or corrupted file is refused by name', async () => {
    const file = scratch();
    const whole = readFileSync(written('events/checksums.parquet'));
    const flipped = Buffer.from(whole);
    flipped[whole.indexOf('Oslo')] ^= 1;
    const refusals = [
      [written('encrypted-footer'), 'is an encrypted Parquet file'],
      [written('encrypted-column'), 'is an encrypted Parquet file'],
      [file('cut', whole.subarray(0, -1)), 'is a Parquet file that is cut off'],
      [file('nothing.parquet', ''), 'is a Parquet file that is cut off'],
      [file('headless.parquet', whole.subarray(1000)), 'is a Parquet file that is cut off'],
      [file('flipped', flipped), 'is a Parquet file that is cut off or damaged: a page fails its checksum'],
      [file('packed.gz', gzipSync(whole)), 'is a Parquet file in a pipe or inside gzip'],
      [written('variant.parquet'), 'has the column "extra" of the type VARIANT'],
    ];
    for (const [path, problem] of refusals) await expect(linesOf(path)).rejects.toThrow(`${path} ${problem}`);
    expect(await linesOf(written('variant.parquet'), { input: { ignore: ['extra'] } })).toEqual(['{"click":1}']);
    await expect(linesOf(written('one-group.parquet'), { input: { limits: { batchBytes: '100kB' } } })).rejects.toThrow(
      /has a page of \d+ bytes. Raise input.limits.batchBytes/,
    );
  });

  test('a table whose header starts like Parquet is a table', async () => {
    for (const header of ['PARENT,click', 'PAR1,click'])
      expect(await linesOf(scratch()('table.csv', `${header}\n5,1\n`))).toEqual(['5,1']);
  });

  test('any damage gives an error that names the file, or else the right number of rows', async () => {
    const file = scratch();
    const whole = readFileSync(written('small.parquet'));
    const change = fc.tuple(fc.noBias(fc.nat(whole.length - 1)), fc.nat(255));
    const property = fc.asyncProperty(fc.array(change, { minLength: 1, maxLength: 3 }), async (changes) => {
      const bytes = Buffer.from(whole);
      for (const [at, byte] of changes) bytes[at] = byte;
      const result = await linesOf(file('damaged.parquet', bytes)).catch((error) => error);
      if (result instanceof FreshetError) expect(result.message).toContain('damaged.parquet');
      else expect(result).toHaveLength(40);
    });
    await fc.assert(property, { seed: 1, numRuns: IS_SOAK ? 20_000 : 200 });
  });
});

describe('on S3', () => {
  const s3 = useS3();

  test('a file takes few requests, and its folders are columns', async () => {
    await s3.put('logs/hour=7/part.parquet', readFileSync(written('events/groups.parquet')));
    const expected = jsonRecords(written('events.jsonl')).map((record) => ({ ...record, hour: 7 }));
    expect(await recordsIn(s3.url('logs/'))).toEqual(expected);
    // One request is for the footer, and one for all 15 row groups.
    expect(s3.proxy.requests.filter(({ url }) => url.includes('part.parquet'))).toHaveLength(2);
  });
});

describe('commands', () => {
  test('train and predict give the results of JSON, and a state learns no row twice', async () => {
    const file = scratch();
    const [parquet, json] = [written('events/groups.parquet'), written('events.jsonl')];
    const expected = await train([json, '--workers', 1, '--test', json]);
    const flags = ['--workers', 1, '--state', file('state')];
    const {
      examples,
      progressive,
      test: heldOut,
    } = await train([parquet, ...flags, '--test', parquet, '--out', file('model')]);
    expect({ examples, progressive, heldOut }).toEqual({
      examples: 1500,
      progressive: expected.progressive,
      heldOut: expected.test,
    });
    const predictions = await succeed(['predict', file('model'), parquet, json]);
    const lines = predictions.trimEnd().split('\n');
    expect(lines.slice(0, 1500)).toEqual(lines.slice(1500));
    copyFileSync(parquet, file('copy'));
    expect((await train([file('copy'), written('small.parquet'), ...flags, '--ignore', 'city'])).examples).toBe(40);
  });

  test('outcomes may be Parquet, and their key and time are read although they are no features', async () => {
    const joining = (examples, outcomes) => [
      examples,
      '--ignore',
      'ts',
      '--set',
      `outcomes={source: {files: [${outcomes}]}, key: id, time: ts, wait: 10m}`,
    ];
    const expected = await train(joining(fixture('outcomes/shown.jsonl'), fixture('outcomes/clicked.jsonl')));
    expect(expected.positives).toBeGreaterThan(0);
    const { examples, positives } = await train(joining(written('shown.parquet'), written('clicked.parquet')));
    expect({ examples, positives }).toEqual({ examples: expected.examples, positives: expected.positives });
  });

  test('produce writes the records as JSON, and a pipe is refused', async () => {
    const produced = await succeed(['produce', fixture('parquet/legacy.parquet'), '--out', '-']);
    expect(produced.trimEnd().split('\n')).toEqual(await linesOf(fixture('parquet/legacy.parquet')));
    const { code, stderr } = await freshet(['train', '-'], { input: readFileSync(written('small.parquet')) });
    expect(code).toBe(2);
    expect(stderr).toContain('standard input is a Parquet file in a pipe');
  });
});
