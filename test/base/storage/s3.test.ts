import { createHash, randomBytes } from 'node:crypto';
import { inspect } from 'node:util';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { S3Storage } from '../../../src/base/storage/s3/s3-storage.js';
import { scratch } from '../../support/cli.js';
import { freeAddresses } from '../../support/ports.js';
import { useS3 } from '../../support/s3.js';

const s3 = useS3();
const MB = 1 << 20;
const PATIENT = { silence: 20_000, quickRequest: 20_000, outage: 20_000 };

const openStorage = (timeouts = {}) => S3Storage.open({ ...PATIENT, ...timeouts });
const digestOf = (bytes) => createHash('sha1').update(bytes).digest('hex');
const isCompletion = ({ method, url }) => method === 'POST' && url.includes('uploadId');

async function* partsOf(...parts) {
  yield* parts;
}

async function readWhole(storage, path, listed?) {
  const file = await storage.openSequential(path, listed);
  const bytes = Buffer.alloc(file.size + 1);
  const length = await file.fill(bytes).finally(() => file.close());
  return bytes.subarray(0, length);
}

/** Applies a fault to the first requests that fit. */
function failFirst(count, fits, fault) {
  let left = count;
  s3.proxy.fault = (request) => (fits(request) && left-- > 0 ? fault : undefined);
}

describe('reading', () => {
  test('any range is the same as in memory, wherever its connection is cut', async () => {
    const bytes = randomBytes(200_000);
    const file = await (await openStorage()).openForReading(await s3.put('data', bytes));
    const offsets = fc.nat(210_000);
    const property = fc.asyncProperty(offsets, offsets, fc.nat(100_000), async (position, length, cutAfter) => {
      failFirst(2, () => true, { cutAfter });
      expect(digestOf(await file.read(position, length))).toBe(digestOf(bytes.subarray(position, position + length)));
    });
    await fc.assert(property, { seed: 1, numRuns: 15 });
    expect(await readWhole(await openStorage(), await s3.put('empty', Buffer.alloc(0)))).toHaveLength(0);
  });

  test('a download that is cut again and again goes on from where it was', async () => {
    const bytes = randomBytes(MB);
    s3.proxy.fault = () => ({ cutAfter: 300_000 });
    expect(digestOf(await readWhole(await openStorage(), await s3.put('data', bytes)))).toBe(digestOf(bytes));
    const starts = s3.proxy.requests.map(({ headers }) => Number(/\d+/.exec(headers.range ?? '0')[0]));
    expect(starts.length).toBeGreaterThanOrEqual(4);
    expect(starts.at(-1)).toBeGreaterThanOrEqual(MB - 300_000);
  });

  test('a download that stalls is resumed, and so is one that meets errors of the server', async () => {
    const bytes = randomBytes(100_000);
    const faults = [{ stallAfter: 1000 }, ...Array(4).fill({ status: 503 })];
    s3.proxy.fault = () => faults.shift();
    const storage = await openStorage({ silence: 500 });
    expect(digestOf(await readWhole(storage, await s3.put('data', bytes)))).toBe(digestOf(bytes));
    expect(faults).toEqual([]);
  });

  test('an outage that does not end is given up', async () => {
    const path = await s3.put('data', randomBytes(100_000));
    s3.proxy.fault = ({ headers }) => (headers.range ? { drop: true } : { cutAfter: 1000 });
    await expect(readWhole(await openStorage({ outage: 200 }), path)).rejects.toThrow(
      /Cannot read s3:.*data: the connection to S3 failed/,
    );
  });

  test('an object that is replaced after a cut, or after its listing, is refused', async () => {
    const storage = await openStorage();
    const path = await s3.put('data', randomBytes(100_000));
    const [{ info }] = await storage.find(s3.url());
    s3.proxy.fault = async ({ headers }) => {
      if (headers.range) await s3.put('data', randomBytes(100_000));
      return { cutAfter: 1000 };
    };
    await expect(readWhole(storage, path)).rejects.toThrow(/data: it was replaced meanwhile/);
    s3.proxy.fault = () => undefined;
    await expect(readWhole(storage, path, info)).rejects.toThrow(/data: it was replaced meanwhile/);
  });
});

describe('writing', () => {
  const large = randomBytes(17 * MB);

  test('a large object goes in parts, survives a cut part and a lost answer, and appears only at the end', async () => {
    const faults = new Map([
      [({ url }) => url.includes('partNumber=2'), { drop: true }],
      [isCompletion, { loseAnswer: true }],
    ]);
    s3.proxy.fault = (request) => {
      const [fits, fault] = [...faults].find(([fits]) => fits(request)) ?? [];
      faults.delete(fits);
      return fault;
    };
    const file = await (await openStorage()).openForWriting(s3.url('large'));
    for (let at = 0; at < large.length; at += 3 * MB) await file.write(large.subarray(at, at + 3 * MB));
    expect(await s3.keys()).toEqual([]);
    await file.finish();
    await file.close();
    expect(faults.size).toBe(0);
    expect(digestOf(await s3.get('large'))).toBe(digestOf(large));
  });

  test('a failed upload is aborted, and leaves the old object', async () => {
    const path = await s3.put('large', 'old');
    async function* failing() {
      yield large.subarray(0, 9 * MB);
      expect(await s3.uploads('large')).toHaveLength(1);
      throw new Error('a shard was lost');
    }
    await expect((await openStorage()).writeAtomically(path, failing())).rejects.toThrow('a shard was lost');
    expect(await s3.uploads('large')).toEqual([]);
    expect(String(await s3.get('large'))).toBe('old');
  });

  test.for([
    ['a small new object', 10, false],
    ['a small object', 10, true],
    ['a large object', 9 * MB, true],
  ])(
    'a commit of %s is asked again if another writer comes between its check and its write',
    async ([, size, exists]) => {
      if (exists) await s3.put('model', 'old');
      const seen = [];
      await (await openStorage()).writeAtomically(s3.url('model'), partsOf(large.subarray(0, size)), async (move) => {
        seen.push(await s3.get('model').then(String, () => 'none'));
        if (seen.at(-1) === 'newer') return;
        await s3.put('model', 'newer');
        await move();
      });
      expect(seen).toEqual([exists ? 'old' : 'none', 'newer']);
      expect(String(await s3.get('model'))).toBe('newer');
      expect(await s3.uploads('model')).toEqual([]);
    },
  );

  test('the check of a path writes nothing, and finds a missing bucket', async () => {
    const storage = await openStorage();
    await storage.checkWritable(s3.url('model'));
    expect([await s3.keys(), await s3.uploads('model')]).toEqual([[], []]);
    await expect(storage.checkWritable('s3://absent/model')).rejects.toThrow(/absent\/model: there is no such bucket/);
  });
});

test('keys with spaces and odd characters are written, listed and read as they are', async () => {
  const storage = await openStorage();
  const names = [
    'a b',
    'a+b',
    'a%20b',
    '100%',
    'é 日本',
    `<&>"'`,
    '#1?x=2',
    'run [1]',
    '(copy)',
    ' ends ',
    '007',
    'a*',
  ];
  for (const name of names) await storage.writeAtomically(s3.url(`odd (1)/${name}`), partsOf(Buffer.from(name)));
  const keys = names.map((name) => `odd (1)/${name}`).sort();
  expect((await s3.keys()).sort()).toEqual(keys);
  for (const pattern of ['odd (1)', 'odd (1)/*', 'odd (?)/'])
    expect((await storage.find(s3.url(pattern))).map(({ path }) => path).sort()).toEqual(keys.map(s3.url));
  for (const name of names) {
    const found = await storage.find(s3.url(`odd (1)/${name}`));
    expect(found).toHaveLength(1);
    expect(String(await readWhole(storage, found[0].path, found[0].info))).toBe(name);
  }
});

test('a listing of over 1,000 objects is whole, survives a cut, and stays under the fixed prefix', async () => {
  const keys = Array.from({ length: 1010 }, (_, index) => `logs/day=${index % 2}/part-${index}.csv`);
  for (let first = 0; first < keys.length; first += 50)
    await Promise.all(keys.slice(first, first + 50).map((key) => s3.put(key, 'x')));
  await s3.put('logs/other/part-0.csv', 'x');
  failFirst(1, ({ url }) => url.includes('continuation-token'), { cutAfter: 500 });
  const found = await (await openStorage()).find(s3.url('logs/day=*/*.csv'));
  expect(found.map(({ path }) => path).sort()).toEqual(keys.map(s3.url).sort());
  const prefixes = s3.proxy.requests.map(({ url }) => new URL(url, s3.proxy.url).searchParams.get('prefix'));
  expect(prefixes).toEqual(Array(3).fill('logs/day='));
});

describe('settings', () => {
  test('an endpoint with a host name works with no region, from the environment or from a profile', async () => {
    const path = await s3.put('data', 'text');
    const endpoint = s3.proxy.url.replace('127.0.0.1', 'localhost');
    vi.stubEnv('AWS_ENDPOINT_URL', endpoint);
    expect(String(await readWhole(await openStorage(), path))).toBe('text');
    vi.stubEnv('AWS_CONFIG_FILE', scratch()('config', '[default]\nregion = eu-west-1\n'));
    expect(String(await readWhole(await openStorage(), path))).toBe('text');
    const regions = s3.proxy.requests.map(({ headers }) => headers.authorization.split('/')[2]);
    expect(regions).toEqual(['us-east-1', 'eu-west-1']);
    expect(s3.proxy.requests[0].url).toMatch(`/${s3.bucket}/data`);
  });

  test.for(['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY'])('a wrong %s is named, and no secret is', async (name) => {
    const path = await s3.put('data', 'text');
    vi.stubEnv(name, 'wrong-s3cret');
    const storage = await openStorage();
    const attempts = [
      () => storage.infoOf(path),
      () => storage.find(s3.url()),
      () => readWhole(storage, path),
      () => storage.checkWritable(path),
    ];
    for (const attempt of attempts) {
      const error = await attempt().catch((error) => error);
      expect(error).toMatchObject({ code: 'usage', message: expect.stringMatching(/s3:.*denied.*AWS credentials/) });
      expect(inspect(error, { depth: 9 })).not.toMatch(/s3cret/);
    }
  });

  test('an endpoint that has never answered is reported without a wait', async () => {
    vi.stubEnv('AWS_ENDPOINT_URL', `http://${(await freeAddresses(1))[0]}`);
    const storage = await openStorage({ outage: 3_600_000 });
    await expect(readWhole(storage, s3.url('data'))).rejects.toThrow(/ECONNREFUSED.*AWS_ENDPOINT_URL/);
  });

  test('a poll does not wait for a server that is silent', async () => {
    s3.proxy.fault = () => new Promise(() => {});
    const storage = await openStorage({ quickRequest: 100, silence: 3_600_000 });
    await expect(storage.infoOf(s3.url('data'))).rejects.toThrow(/did not answer in time/);
  });
});
