import { afterAll, expect, onTestFinished, test } from 'vitest';
import { launchBrowser } from '../support/browser.js';
import { scratch, start, until } from '../support/cli.js';
import { needs } from '../support/needs.js';
import { seededRandom } from '../support/statistics.js';

const MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>';
const TOKEN = 'a-token-for-this-test';
const SOON = { timeout: 30_000 };

let browser: ReturnType<typeof launchBrowser> | undefined;
afterAll(async () => (await browser)?.close());

/** Opens a page, and notes each error in its console and each request that leaves its server. */
async function open(url, options = {}) {
  browser ??= launchBrowser();
  const page = await (await browser).newPage(options);
  onTestFinished(() => page.close());
  const problems = [];
  page.on('pageerror', ({ message }) => problems.push(message));
  page.on('console', (line) => line.type() === 'error' && problems.push(line.text()));
  page.on('request', (request) => request.url().startsWith(url) || problems.push(request.url()));
  const response = await page.goto(url);
  return Object.assign(page, {
    problems,
    policy: response.headers()['content-security-policy'],
    shows: (selector) => expect.poll(() => page.innerText(selector), SOON),
    cards: () => page.locator('.card:visible h2').allInnerTexts(),
    async predict(text) {
      await page.fill('#record', text);
      await page.click('#try button');
    },
  });
}

test('the page follows a trainer from before its data to its end, behind a token on the admin address', async (context) => {
  needs(context, 'chromium');
  const pipeline = scratch()('pipeline.yaml', {
    name: '<i>ads</i>',
    source: { files: '-' },
    input: { format: 'json', label: 'click', ignore: ['at'] },
    training: { workers: 1, batchSize: 100, slowStart: false },
    shards: 2,
    evaluation: { by: 'ad', time: 'at' },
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

  const page = await open(url, { httpCredentials: { username: 'any', password: TOKEN } });
  expect(page.policy).toMatch(/^default-src 'none'; script-src 'self';/);
  await page.shows('#state').toMatch(/^Waiting/);
  expect(await page.innerText('body')).not.toMatch(/NaN|undefined/);

  const random = seededRandom(1);
  const rows = Array.from({ length: 3000 }, (_, at) => {
    const ad = at % 4 === 0 ? MARKUP : `ad${at % 7}`;
    return JSON.stringify({
      click: Number(random() < (ad === MARKUP ? 0.9 : 0.2)),
      ad,
      site: at % 2 ? `s${at % 5}` : null,
      at: Date.now() - 90_000,
    });
  });
  trainer.child.stdin.write(`${[...rows, `{"click": ${MARKUP}}`].join('\n')}\n`);
  const status = await until('every row', async () => {
    const latest = await ask('v1/status');
    return latest.cluster?.rolling.examples === 3000 && latest;
  });
  await until('some history', async () => (await ask('page/report')).history.filter(({ auc }) => auc).length >= 2);
  await page.reload();
  await page.shows('#tiles').toContain(status.cluster.rolling.auc.toFixed(4));
  expect(Number.parseInt(await page.getAttribute('#first canvas', 'aria-label'), 10)).toBeGreaterThanOrEqual(3);
  expect(await page.cards()).toEqual([
    ...['Rolling AUC', 'Rolling log loss', 'ROC curve', 'Calibration', 'Throughput', 'Lag', 'Strongest features'],
    ...['Try a prediction', 'Shards', 'Missing values', 'By ad', 'Latest rejected records'],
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
  await page.shows('#rejected code').toBe(`{"click": ${MARKUP}}`);
  await page.shows('#slices').toContain(MARKUP);
  await page.shows('#missing tbody').toMatch(/^site\s+[45]\d(\.\d)?%$/);

  const record = JSON.stringify({ ad: MARKUP, site: 's1' });
  const { predictions } = await ask('v1/predict', `{"instances": [${record}]}`);
  await page.predict(record);
  await page.shows('#answer .figure').toBe(`${Number((100 * predictions[0]).toPrecision(3))}%`);
  await page.shows('#try tbody code >> nth=0').toBe(`ad=${MARKUP}`);
  await page.predict('{"ad": ');
  await page.shows('#answer').toMatch(/not valid JSON/);
  expect([await page.title(), await page.locator('main img, b, i').count()]).toEqual(['<i>ads</i> · Freshet', 0]);
  await page.setViewportSize({ width: 360, height: 700 });
  await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth), SOON).toBe(360);
  expect(page.problems).toEqual([]);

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
      ...['Rolling RMSE', 'Rolling calibration', 'Throughput', 'Strongest features', 'Try a prediction', 'Shards'],
      ...['Missing values', 'Latest rejected records'],
    ]);
  expect(await learning.innerText('body')).not.toMatch(/AUC|NaN|undefined/);
  await learning.close();
  trainer.child.stdin.end();
  await trainer.exited;

  const server = start(['serve', folder('model'), '--listen', '127.0.0.1:0']);
  const page = await open(`${await server.url()}/`, { colorScheme: 'dark' });
  await page.shows('#state').toBe('Serving');
  await page.shows('#strongest tbody code >> nth=0').toBe('home=villa');
  expect(await page.cards()).toEqual(['Throughput', 'Strongest features', 'Try a prediction']);
  await page.click('#try button');
  await page.shows('#answer .figure').toMatch(/^(89|90)\d(\.\d+)?$/);
  expect(await page.inputValue('#record')).toBe('|home villa');
  expect(page.problems).toEqual([]);
  await page.predict('|home villa\n|home flat1');
  await page.shows('#answer').toMatch(/instances\[0\]/);
});
