import { expect, test } from 'vitest';
import { scratch, start, succeed, until } from '../../support/cli.js';
import { needs } from '../../support/needs.js';
import { seededRandom } from '../../support/statistics.js';
import { open, SOON } from './page-support.js';

const MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>';
const OVERRIDE = '\u202e';
const TOKEN = 'a-token-for-this-test';

test('the page follows a trainer from before its data to its end, behind a token on the admin address', async (context) => {
  needs(context, 'chromium');
  const pipeline = scratch()('pipeline.yaml', {
    name: '<i>ads</i>',
    source: { files: '-' },
    input: { format: 'json', label: 'click', ignore: ['at'] },
    training: { workers: 1, batchSize: 100, slowStart: false },
    shards: 2,
    evaluation: { baseline: 'old', top: [0.1], by: 'ad', time: 'at' },
    http: { listen: '127.0.0.1:0' },
    admin: { listen: '127.0.0.1:0' },
    serving: { token: TOKEN },
  });
  const trainer = start(['run', pipeline], { input: null });
  const [, url] = await trainer.logged(/Status page at (\S+)/);
  const ask = async (route, body?) =>
    (
      await fetch(url + route, { headers: { authorization: `Bearer ${TOKEN}` }, method: body ? 'POST' : 'GET', body })
    ).json();
  expect([(await fetch(url)).status, (await fetch(`${url}page/report`)).status]).toEqual([401, 401]);

  const refused = await open(url, { httpCredentials: { username: 'any', password: 'wrong' } });
  expect(await refused.innerText('h1')).toBe('The token is wrong or missing');
  await refused.close();

  const page = await open(url, { httpCredentials: { username: 'any', password: TOKEN } });
  expect(page.policy).toMatch(/^default-src 'none'; script-src 'self';/);
  await page.shows('#state').toMatch(/^(Starting|No model yet)$/);
  expect(await page.innerText('body')).not.toMatch(/NaN|undefined/);

  const random = seededRandom(1);
  const rows = Array.from({ length: 3000 }, (_, at) => {
    const ad = at % 4 === 0 ? MARKUP : `ad${at % 7}`;
    return JSON.stringify({
      click: Number(random() < (ad === MARKUP ? 0.9 : 0.2)),
      ad,
      site: at % 2 ? `s${at % 5}` : null,
      at: Date.now() - 90_000,
      old: (1 + (at % 9)) / 10,
    });
  });
  trainer.child.stdin.write(`${[...rows, `{"click": ${OVERRIDE}${MARKUP}}`].join('\n')}\n`);
  const status = await until('every row', async () => {
    const latest = await ask('v1/status');
    return latest.cluster?.rolling.examples === 3000 && latest;
  });
  await until('some history', async () => (await ask('page/report')).history.filter(({ auc }) => auc).length >= 2);
  await page.reload();
  await page.shows('#tiles').toContain(status.cluster.rolling.auc.toFixed(4));
  expect(Number.parseInt(await page.getAttribute('#first canvas', 'aria-label'), 10)).toBeGreaterThanOrEqual(3);
  expect(await page.cards()).toEqual([
    ...['Rolling AUC', 'Rolling log loss', 'Against old', 'ROC curve', 'Precision and recall', 'Calibration'],
    ...['The highest scores', 'Throughput', 'Lag', 'Strongest features'],
    ...['Try a prediction', 'Data health', 'Shards', 'By ad', 'Latest rejected records'],
  ]);
  const colouredPixels = await page.$$eval('canvas:visible', (canvases) =>
    canvases.map((canvas) => {
      const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
      return data.filter((red, at) => at % 4 === 0 && data[at + 3] > 200 && data[at + 2] - red > 100).length;
    }),
  );
  expect(Math.min(...colouredPixels)).toBeGreaterThan(10);
  expect(await page.locator('#shards .pill').allInnerTexts()).toEqual(['up', 'up']);
  await page.shows('#strongest tbody code >> nth=0').toBe(`ad=${MARKUP}`);
  await page.shows('#rejected tbody').toMatch(/malformed\s+standard input, line 3001: invalid JSON/);
  await page.shows('#rejected code').toBe(`{"click": \\u202e${MARKUP}}`);
  expect((await page.innerText('body')) + trainer.stderr).not.toContain(OVERRIDE);
  await page.shows('#slices').toContain(MARKUP);
  await page.shows('#baseline').toMatch(/All examples.*better The model’s log loss minus the baseline’s is -/s);
  await page.shows('#data-health tbody').toMatch(/^site\s+[45]\d(\.\d)?%/m);

  const record = JSON.stringify({ ad: MARKUP, site: 's1' });
  const { predictions } = await ask('v1/predict', `{"instances": [${record}]}`);
  await page.predict(record);
  await page.shows('#answer .figure').toBe(`${Number((100 * predictions[0]).toPrecision(3))}%`);
  await page.shows('#try tbody code >> nth=0').toBe(`ad=${MARKUP}`);
  const figure = await page.innerText('#answer .figure');
  await page.predict('{"add": "ad1", "sit": "s1"}');
  await page.shows('#answer').toMatch(/none of its fields: "add", "sit"\. Did you mean "ad"\?/);
  await page.predict(`{"instances": [${record}, {"ad": "ad1", "sit\\u202e": "s1"}]}`);
  await page.shows('#answer .caveat').toMatch(/^The model does not know "sit\\u202e", which adds nothing/);
  expect(await page.innerText('#answer .figure')).toBe(figure);
  expect(await page.locator('#try .outcome').count()).toBe(3);
  await page.fill('#record', '{}');
  await page.press('#try button', 'Enter');
  await page.shows('#answer').toMatch(/from 1 feature$/);
  expect(await page.evaluate(() => document.activeElement.textContent)).toBe('Predict');
  await page.predict('{"ad": ');
  await page.shows('#answer').toMatch(/not valid JSON/);
  expect([await page.title(), await page.locator('main img, b, i').count()]).toEqual(['<i>ads</i> · Freshet', 0]);
  await page.fitsEveryScreen();
  expect(page.problems).toEqual([expect.stringMatching(/status of 400/)]);

  await trainer.stop('SIGKILL');
  await page.shows('#state').toBe('Disconnected');
});

test('a regression shows its RMSE while it learns, and a server of its file shows no figures of learning', async (context) => {
  needs(context, 'chromium');
  const folder = scratch();
  const lines = Array.from(
    { length: 1200 },
    (_, at) => `${at % 3 === 0 ? 900 : 300} |home ${at % 3 === 0 ? 'villa' : `flat${at % 5}`}\n`,
  ).join('');
  const flags = ['--loss', 'squared', '--workers', 1, '--set', 'http.listen=127.0.0.1:0', '--out', folder('model')];
  const trainer = start(['train', '-', ...flags], { input: null });
  trainer.child.stdin.write(lines);
  const learning = await open(`${await trainer.url()}/`);
  await expect
    .poll(learning.cards, SOON)
    .toEqual([
      ...['Rolling RMSE', 'Rolling calibration', 'Throughput', 'Strongest features', 'Try a prediction'],
      ...['Data health', 'Shards', 'Latest rejected records'],
    ]);
  expect(await learning.innerText('body')).not.toMatch(/AUC|NaN|undefined/);
  await learning.close();
  trainer.child.stdin.end();
  await trainer.exited;

  const server = start(['serve', folder('model'), '--listen', '127.0.0.1:0']);
  const page = await open(`${await server.url()}/`, { colorScheme: 'dark' });
  await page.shows('#state').toBe('Serving');
  expect(await page.innerText('#about')).toContain(`serves ${folder('model')}`);
  await page.shows('#strongest tbody code >> nth=0').toBe('home=villa');
  await expect.poll(page.cards, SOON).toEqual(['Throughput', 'Strongest features', 'Try a prediction', 'Data health']);
  await page.click('#try button');
  await page.shows('#answer .figure').toMatch(/^(89|90)\d(\.\d+)?$/);
  expect(await page.inputValue('#record')).toBe('|home villa');
  expect(page.problems).toEqual([]);
  await page.predict('|home villa\n|home flat1');
  await page.shows('#answer').toMatch(/instances\[0\]/);
});

const FRUITS = ['apple', 'lime', 'plum'];
const COLOURS = ['red', 'green', 'purple'];
const fruits = (count) =>
  Array.from({ length: count }, (_, n) => `${JSON.stringify({ fruit: FRUITS[n % 3], colour: COLOURS[n % 3] })}\n`).join(
    '',
  );

test('several classes are each named, and have no AUC even before the first example', async (context) => {
  needs(context, 'chromium');
  const pipeline = scratch()('pipeline.yaml', {
    source: { files: '-' },
    input: { format: 'json', label: 'fruit' },
    model: { loss: 'softmax', classes: FRUITS },
    training: { workers: 1 },
    http: { listen: '127.0.0.1:0' },
  });
  const trainer = start(['run', pipeline], { input: null });
  const page = await open(`${await trainer.url()}/`);
  await page.shows('#tiles').toContain('Examples a second');
  expect(await page.innerText('body')).not.toContain('AUC');

  trainer.child.stdin.write(fruits(1200));
  await page.tile('Rolling accuracy').toMatch(/\d\.\d{3}/);
  const rowsOf = async (selector) => (await page.locator(selector).allInnerTexts()).map((row) => row.split(/\s+/));
  await expect
    .poll(async () => (await rowsOf('#strongest tbody tr')).map((row) => row.slice(0, 2)).sort(), SOON)
    .toEqual([
      ['colour=green', 'lime'],
      ['colour=purple', 'plum'],
      ['colour=red', 'apple'],
    ]);
  await page.predict('{"colour": "green"}');
  await page.shows('#answer .figure').toMatch(/^lime: /);
  const classes = await rowsOf('#try table:first-child tbody tr');
  expect(classes.map(([name]) => name).sort()).toEqual(FRUITS);
  expect(classes.reduce((sum, [, share]) => sum + Number.parseFloat(share), 0)).toBeCloseTo(100, 0);
  expect(await page.innerText('body')).not.toMatch(/AUC|NaN|undefined/);
  await page.fitsEveryScreen();
});

test('a tree model suggests a record with values that it splits on', async (context) => {
  needs(context, 'chromium');
  const folder = scratch();
  const flags = ['--label', 'fruit', '--loss', 'softmax', '--set', 'model.type=gbdt', '--workers', 1];
  await succeed(['train', folder('fruits.json', fruits(300)), ...flags, '--out', folder('model')]);
  const page = await open(`${await start(['serve', folder('model'), '--listen', '127.0.0.1:0']).url()}/`);
  await expect.poll(() => page.inputValue('#record'), SOON).toMatch(/^{"colour": "(red|green|purple)"}$/);
});
