import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { freshet, scratch, succeed, train } from '../support/cli.js';
import { impressions, read, toCsv, toJsonLines } from './support.js';

const RECORDS = impressions(300);
const COLUMNS = Object.keys(RECORDS[0]);
const ONE = ['--workers', 1];
const linesOf = (text) => text.split('\n').slice(0, -1);
const readText = (text, input?, options?) => read(scratch()('data', text), input, options);

/** Trains a model on RECORDS. It also returns a function that predicts the text of each given file. */
async function trained(...args) {
  const folder = scratch();
  const model = folder('model');
  await train([folder('train.csv', toCsv(RECORDS)), ...ONE, '--out', model, '--set', 'input.id=id', ...args]);
  const predict = async (...texts) => {
    const lines = linesOf(await succeed(['predict', model, ...texts.map((text, at) => folder(`data-${at}`, text))]));
    const each = lines.length / texts.length;
    return texts.map((_, at) => lines.slice(at * each, (at + 1) * each));
  };
  return { folder, model, predict };
}

describe('predictions', () => {
  test('do not depend on the format, the order of columns or keys, or the spelling of numbers', async () => {
    const { predict } = await trained('--set', 'input.crosses=[[city, device], [member, visits, price]]');
    const backwards = COLUMNS.toReversed();
    const [usual, ...others] = await predict(
      toCsv(RECORDS),
      toCsv(RECORDS, { columns: backwards, delimiter: '\t' }),
      toCsv(RECORDS, { columns: COLUMNS.slice(0, -1), header: false }),
      toCsv(
        RECORDS.map((one) => ({
          ...one,
          price: one.price.toExponential(),
          visits: `+${one.visits}.00`,
          member: String(one.member).toUpperCase(),
        })),
      ),
      toJsonLines(RECORDS),
      JSON.stringify(RECORDS, backwards, 2),
      toJsonLines(
        RECORDS.map((one) => ({ ...one, click: null, visits: String(one.visits), seen: Date.parse(`${one.seen}Z`) })),
      ),
    );
    expect(usual.map((line) => line.split('\t')[1])).toEqual(RECORDS.map(({ id }) => id));
    expect(new Set(usual.map(Number.parseFloat)).size).toBeGreaterThan(250);
    for (const lines of others) expect(lines).toEqual(usual);
  });

  test('stay aligned with their input past bad records, and keep long ids exact', async () => {
    const { folder, model } = await trained();
    const data = '{"id":9007199254740993}\n{"price":Infinity}\n{"id":"a\\tb","os":"bsd"}\n{"id":\n{"id":"z"}\n';
    const { code, stdout, stderr } = await freshet(['predict', model, '-'], { input: data });
    expect(code).toBe(0);
    expect(linesOf(stdout).map((line) => line.replace(/^0\.\d+\t/, ''))).toEqual([
      '9007199254740993',
      'NaN',
      'a\\tb',
      'NaN',
      'z',
    ]);
    expect(stderr).toMatch(/line 2 \(non_finite\).*line 4 \(malformed\).*"os".*2 of 5 records were rejected/s);
    const remedied = await succeed([
      'predict',
      model,
      folder('dash.csv', 'id,price\nq,-\n'),
      '--set',
      'input.missing=[-x, "-"]',
    ]);
    expect(remedied).toMatch(/^0\.\d+\tq\n$/);
  });

  test('come with a warning for a category in two spellings, and with no line for a row of totals', async () => {
    const { model } = await trained();
    const input = 'id,device,visits\na,phone,1\nb,Phone,2\nTotal,,3\n';
    const { stdout, stderr } = await freshet(['predict', model, '-'], { input });
    expect(linesOf(stdout)).toHaveLength(2);
    expect(stderr).toMatch(/"device" holds both "phone" and "Phone"/);
    expect(stderr).toMatch(/last row of standard input looks like totals/);
  });

  test('carry VW’s tags, also on lines without a label', async () => {
    const folder = scratch();
    const data = folder('data.vw', "1 'a|u x\n'b|u x\n-1 2 c|u y\n");
    const summary = await train([data, ...ONE, '--predictions', folder('out')]);
    expect(summary).toMatchObject({ examples: 2, unlabelled: 1, rejected: 0 });
    expect(linesOf(readFileSync(folder('out'), 'utf8')).map((line) => line.split('\t')[1])).toEqual(['a', 'b', 'c']);
  });
});

describe('features', () => {
  test('1e19 does no harm, in a table or in sparse text', async () => {
    const folder = scratch();
    const records = impressions(3000);
    const spiked = records.map((one, row) => (row % 500 === 7 ? { ...one, price: 1e19 } : one));
    const asVw = (rows) =>
      rows.map((one) => `${one.click} |a m${one.member} ${one.city[0]} price:${one.price}\n`).join('');
    for (const write of [toCsv, asVw]) {
      const [clean, dirty] = await Promise.all(
        [records, spiked].map((rows, at) => train([folder(`data-${at}`, write(rows)), ...ONE])),
      );
      expect(dirty.rejected).toBe(0);
      expect(dirty.progressive.logloss).toBeLessThan(1.01 * clean.progressive.logloss);
    }
  });

  test('come from nested objects, arrays, words, times and crosses', async () => {
    const record = {
      y: 1,
      user: { tags: ['a', 'b'], vip: true, age: null },
      note: 'Buy NOW, café!',
      at: '2024-03-01T23:30:00-02:00',
      ad: 7,
    };
    const { rows } = await readText(
      JSON.stringify(record),
      { text: 'note', categorical: 'ad', crosses: [['user.t*', 'ad']] },
      { named: true },
    );
    expect(rows[0].features.map((feature) => feature.replace(/:1$/, '')).sort()).toEqual(
      [
        '(bias)',
        'user.tags=a',
        'user.tags=b',
        'user.vip=true',
        'note=buy',
        'note=now',
        'note=café',
        'at:hour=1',
        'at:weekday=Saturday',
        'ad=7',
        'user.tags=a × ad=7',
        'user.tags=b × ad=7',
      ].sort(),
    );
  });

  test('labels are read in each usual spelling, and never guessed', async () => {
    const table = (...labels) => `label,x\n${labels.map((label) => `${label},a\n`).join('')}`;
    const usual = await readText(
      table(1, '+1', '1.0', 'TRUE', 'Yes', 'y', 0, -1, 'false', 'NO', 'N', 2, 0.5, 'maybe', ''),
    );
    expect(usual.rows.map(({ label }) => label).join('')).toBe('11111100000');
    expect(usual.rejected.map(({ reason }) => reason)).toEqual(Array(4).fill('label'));
    const listed = await readText(table('Spam', 'ham', 'eggs'), { positive: 'spam', negative: 'ham' });
    expect(listed).toMatchObject({ rows: [{ label: 1 }, { label: 0 }], rejected: [{ reason: 'label' }] });
  });

  test('a weight column says how much each row counts', async () => {
    const folder = scratch();
    const data = folder('data.csv', `y,w,x\n${'1,3,a\n0,1,a\n'.repeat(2000)}`);
    await train([data, ...ONE, '--set', 'input.weight=w', '--out', folder('model')]);
    expect(Number(await succeed(['predict', folder('model'), '-'], { input: 'x\na\n' }))).toBeCloseTo(0.75, 1);
  });

  test('a column that first appears after the sample is reported once, and a null object is none', async () => {
    const records = impressions(1500).map((one, row) => ({
      ...one,
      basket: row % 3 ? [{ sku: 'a' }] : null,
      ...(row >= 1200 && { coupon: 'spring' }),
    }));
    const { stderr } = await freshet(['train', scratch()('data', toJsonLines(records)), ...ONE]);
    expect(stderr.match(/New column "\w+"/g)).toEqual(['New column "coupon"']);
  });
});

test('check shows how records are read, and warns of a row id and of copies of the label', async () => {
  const folder = scratch();
  const records = RECORDS.map((one, row) => ({
    ...one,
    n: row,
    outcome: one.click ? 'won' : 'lost',
    paid: one.click ? row : '',
  }));
  folder('data.csv', toCsv(records));
  const shown = await succeed(['check', folder('pipeline.yaml', { source: { files: 'data.csv' } })]);
  expect(shown).toMatch(/Format: csv \(11 columns, delimiter ","\)/);
  expect(shown).toMatch(/time: seen\n/);
  expect(shown).toMatch(new RegExp(`Record 1: label ${records[0].click}, .*\\n.*city=${records[0].city} `));
  const warned = (what) => [...shown.matchAll(new RegExp(`"(\\w+)" looks like ${what}`, 'g'))].map(([, name]) => name);
  expect(warned('a row id')).toEqual(['id', 'n']);
  expect(warned('a copy of the label')).toEqual(['outcome', 'paid']);
});

describe('bad records', () => {
  const BAD = {
    malformed: '1,1,2.5,extra',
    non_finite: '1,1,inf',
    label: 'perhaps,1,2.5',
    weight: '1,-2,2.5',
    too_large: `1,1,${'9'.repeat(200)}`,
  };
  const good = (count) => Array.from({ length: count }, (_, row) => `${row % 2},1,${row / 7}\n`).join('');

  test('are counted by reason, go whole to the dead letters, and leave the model as it would be', async () => {
    const folder = scratch();
    const text = `y,w,x\n${good(1200)}${Object.values(BAD).join('\n')}\n`;
    const settings = [...ONE, '--set', 'input.weight=w', '--set', 'input.limits.recordBytes=100'];
    const [dirty, clean] = await Promise.all([
      train([
        folder('data.csv', Buffer.concat([Buffer.from(text), Buffer.of(255, 10)])),
        ...settings,
        '--set',
        `input.deadLetters.file=${folder('dead')}`,
      ]),
      train([folder('clean.csv', `y,w,x\n${good(1200)}`), ...settings]),
    ]);
    expect(dirty).toMatchObject({ examples: 1200, rejected: 6, keys: clean.keys, progressive: clean.progressive });
    expect(dirty.rejectedBy).toEqual({ malformed: 1, non_finite: 1, label: 2, weight: 1, too_large: 1 });
    expect(linesOf(readFileSync(folder('dead'), 'utf8')).map((line) => JSON.parse(line))).toMatchObject([
      ...Object.entries(BAD).map(([reason, record], at) => ({
        reason,
        record: record.slice(0, 101),
        file: folder('data.csv'),
        line: 1202 + at,
        offset: text.indexOf(record),
      })),
      { recordBase64: '/w==' },
    ]);
  });

  test('fail a run where they pass the stated share, without flooding the log', async () => {
    const args = ['train', scratch()('data.csv', `y,w,x\n${good(2000)}${`${BAD.label}\n`.repeat(1000)}`), ...ONE];
    const { code, stderr } = await freshet(args);
    expect(code).toBe(1);
    expect(stderr).toMatch(/records were rejected, which is more than 10%.*line 2002.*"perhaps".*maxRejectedShare/);
    expect(stderr).not.toMatch(/^\s+at /m);
    expect(stderr.match(/Skipped/g).length).toBeLessThan(100);
    expect(await train([...args.slice(1), '--set', 'input.maxRejectedShare=0.4'])).toMatchObject({ rejected: 1000 });
  });

  test.for([
    [
      'features',
      `1 |a ${Array.from({ length: 30_000 }, (_, at) => `f${at}`).join(' ')}\n`,
      '1 |a x\n',
      { crosses: [['a', 'a', 'a']] },
    ],
    ['depth', `{"y":1,"a":${'['.repeat(1e6)}${']'.repeat(1e6)}}\n`, '{"y":1}\n', {}],
  ])('that exceed the limit on %s are rejected without affecting others', async ([limit, bad, fine, input]) => {
    const { count, rejected } = await readText(fine + fine + bad + fine, input, { keep: false });
    expect(count).toBe(3);
    expect(rejected).toMatchObject([
      { reason: 'too_large', message: expect.stringContaining(`input.limits.${limit}`) },
    ]);
  });

  test('a line of 1 GB is refused in far less memory', async () => {
    const folder = scratch();
    const filler = gzipSync(Buffer.alloc(1 << 24, 'a'));
    const data = folder(
      'data.gz',
      Buffer.concat([gzipSync('y,x\n1,a\n0,b\n1,'), ...Array(64).fill(filler), gzipSync('\n0,c\n')]),
    );
    const probe = folder(
      'probe.cjs',
      'process.on("exit", () => console.error("peak", process.resourceUsage().maxRSS));',
    );
    const { stdout, stderr } = await freshet(['train', data, ...ONE, '--json'], {
      env: { NODE_OPTIONS: `--require ${probe}` },
    });
    expect(JSON.parse(stdout)).toMatchObject({ examples: 3, rejectedBy: { too_large: 1 } });
    expect(Number([...stderr.matchAll(/peak (\d+)/g)].at(-1)[1]) / 1024).toBeLessThan(600);
  });
});

describe('files', () => {
  test('a cut-off gzip file is an error, and no model is written', async () => {
    const folder = scratch();
    const data = folder('data.csv.gz', gzipSync(toCsv(impressions(20_000))).subarray(0, -100));
    const { code, stderr } = await freshet(['train', data, ...ONE, '--out', folder('model')]);
    expect(code).toBe(1);
    expect(stderr).toMatch(/data\.csv\.gz is a gzip file that is cut off/);
    expect(() => readFileSync(folder('model'))).toThrow(/ENOENT/);
  });

  test('a glob, in the order of its numbers, and standard input give the predictions of one file', async () => {
    const { folder, model } = await trained();
    folder('day-2', toCsv(RECORDS.slice(0, 100)));
    folder('day-9', gzipSync(toJsonLines(RECORDS.slice(100, 200))));
    folder('day-10', toCsv(RECORDS.slice(200), { delimiter: ';' }));
    const whole = await succeed(['predict', model, folder('train.csv')]);
    expect(await succeed(['predict', model, folder('day-*')])).toBe(whole);
    expect(await succeed(['predict', model, '-'], { input: gzipSync(toCsv(RECORDS)) })).toBe(whole);
    expect(await train([folder('day-*'), '-', ...ONE], { input: toCsv(RECORDS) })).toMatchObject({ examples: 600 });
    expect(await freshet(['train', folder('night-*')])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/No file matches/),
    });
  });
});

test('a misspelt column is refused when it is added to the settings of a stored model', async () => {
  const folder = scratch();
  const args = [folder('a.jsonl', toJsonLines(impressions(100))), '--state', folder('state'), ...ONE];
  await train(args);
  const { code, stderr } = await freshet(['train', ...args, '--ignore', 'membr']);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/no column "membr". Did you mean "member"/)]);
});

test('softmax on a stream needs its classes, unless the first records are all of it', async () => {
  const learn = (count) =>
    freshet(['train', '-', '--label', 'device', '--loss', 'softmax', ...ONE], { input: toCsv(impressions(count)) });
  expect((await learn(200)).code).toBe(0);
  expect(await learn(3000)).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/needs model.classes.*first records have "desktop", "phone", "tablet"/),
  });
});

test('trees that split on the label are refused as leaf features', async () => {
  const folder = scratch();
  const data = folder('a.csv', toCsv(impressions(500)));
  await train([data, '--model', 'gbdt', '--set', 'model.rounds=3', '--out', folder('trees'), ...ONE]);
  const { code, stderr } = await freshet([
    'train',
    data,
    '--label',
    'member',
    '--set',
    `model.leaves=${folder('trees')}`,
  ]);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/the trees split on member, which is the label here/)]);
});

test('a second class that starts after the first records, and is rejected, fails the run', async () => {
  const data = scratch()('data.csv', `y,x\n${'1,a\n'.repeat(1500)}${'2,b\n'.repeat(5)}`);
  const { code, stderr } = await freshet(['train', data, ...ONE]);
  expect(code).toBe(1);
  expect(stderr).toMatch(/All 1500 examples have the label 1.*line 1502: the label "2".*input.positive/);
});
