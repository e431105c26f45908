// What the status page says when something is wrong.
import { expect, test } from 'vitest';
import { serve } from '../../serving/support.js';
import { scratch, startShard, until } from '../../support/cli.js';
import { startProxy } from '../../support/kafka/proxy.js';
import { clicks, connect, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { CHUNK, command, flipped, SteppedPipeline } from '../guard/support.js';
import { open, SOON } from './page-support.js';

const clockOf = (time) => new Date(time).toLocaleTimeString('en-GB');
const chartOf = (page, id) => expect.poll(() => page.getAttribute(`#${id} canvas`, 'aria-label'), SOON);
/** The tiles are made anew as they change, so each is found and read in one step. */
const colourOf = (page, label) =>
  page.evaluate((text) => {
    const tile = [...document.querySelectorAll('.tile')].find((one) => one.textContent.includes(text));
    return getComputedStyle(tile.querySelector('.figure')).color;
  }, label);

/** The figures look old, say how old, and their lines have ended. */
async function expectStale(page, lastExampleAt, freshTile) {
  await page.shows('#standing').toContain(`The last example was learned at ${clockOf(lastExampleAt)}`);
  await page.tile('Rolling AUC').toContain(`as of ${clockOf(lastExampleAt)}`);
  await chartOf(page, 'first').toMatch(/Stream stopped at/);
  expect(await colourOf(page, 'Rolling AUC')).not.toBe(await colourOf(page, freshTile));
}

test('silence, a pause, a broker outage, a stopped trainer and a lost shard each show as what they are', {
  timeout: 300_000,
}, async (context) => {
  needs(context, 'chromium', 'broker');
  const kafka = await connect();
  const [proxy, topic, ...shards] = await Promise.all([
    startProxy(kafka.address.split(',')[0]),
    kafka.createTopic(),
    startShard(0, 2),
    startShard(1, 2),
  ]);
  const settings = kafka.pipeline(topic, {
    kafka: { brokers: proxy.address },
    input: { label: 'click' },
    shards: { addresses: shards.map(({ address }) => address) },
  });
  const pipeline = scratch()('pipeline.yaml', settings);
  const trainer = service(pipeline);
  const server = serve(pipeline);
  const page = await open(`${await trainer.url()}/`);
  const apart = await open(`${await server.url()}/`);
  await apart.agreesOn('no_model');

  let sent = 0;
  const send = async (count) => {
    await kafka.send(topic, clicks(count, sent));
    sent += count;
  };
  await until('both pages to chart the stream', async () => {
    await send(200);
    const lines = await Promise.all([page, apart].map((one) => one.getAttribute('#first canvas', 'aria-label')));
    const isFresh =
      /events .* old/.test(await page.innerText('#tiles')) && (await page.innerText('#state')) === 'Learning';
    const isGrey = (await colourOf(page, 'Rolling AUC')) !== (await colourOf(page, 'Rejected'));
    return isFresh && !isGrey && lines.every((line) => /Stream ends at/.test(line));
  });

  const { health } = await trainer.reaches((status) => status.examples === sent && status.health.learning === 'idle');
  await page.shows('#state').toBe('Idle');
  await expectStale(page, health.lastExampleAt, 'Rejected');
  expect(await page.innerText('#tiles')).not.toContain('events');

  await command(await trainer.url(), 'pause');
  await page.agreesOn('paused');
  const learned = sent;
  await send(300);
  await page.tile('Lag').toMatch(/\s300\s+records$/);
  await expectStale(page, health.lastExampleAt, 'Rejected');

  proxy.cut();
  await page.agreesOn('broker_unavailable');
  await page.tile('Lag').toMatch(/–\s+not known/);
  expect(await page.innerText('#notice')).toContain('Paused');
  expect(await page.innerText('#standing')).toContain('Predictions come from the live model.');
  await page.fitsEveryScreen();
  await proxy.reopen();
  await page.agreesOn('paused');

  await trainer.finish();
  await page.shows('#state').toBe('Disconnected');
  await expectStale(apart, (await server.status()).health.lastExampleAt, 'Predictions a second');
  expect(await apart.innerText('#state')).toBe('Serving');

  await shards[1].stop('SIGKILL');
  await apart.agreesOn('shard_unavailable');
  const examples = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 }).format(learned);
  await apart.tile('Examples in the model').toContain(`${examples}\nit cannot answer just now`);
  expect(await apart.innerText('#standing')).toContain('Predictions are refused.');

  // The figures of learning are the shards', and the count of bad records is the new process's own.
  await startShard(1, 2, ['--listen', shards[1].address]);
  const again = await open(`${await service(pipeline).url()}/`);
  await again.tile('Rolling AUC').toMatch(/\d\.\d{3}/);
  await again.tile('Rejected').toContain('none since this start');
});

test('a hold shows the served and the live model side by side, and a release shows no features of the snapshot', async (context) => {
  needs(context, 'chromium');
  const stepped = await new SteppedPipeline({
    guard: { maxLossRise: 0.3, windowExamples: 1000, snapshotEvery: '1ms' },
    challengers: { 'a-slower-learner': { model: { optimizer: { learningRate: 0.01 } } } },
    http: { listen: '127.0.0.1:0' },
  }).start();
  await stepped.learn(undefined, 20 * CHUNK);
  await stepped.learnUntil('armed', async () => (await stepped.guard()).state === 'armed');
  // By the end, the live model has learned the flipped labels, and its own figures look healthy.
  const hasAdapted = async () => {
    const { comparison, breach } = await stepped.guard();
    return comparison && !breach && comparison.live.loss < 0.7 * comparison.served.loss;
  };
  await stepped.learnUntil('adapted', hasAdapted, flipped);

  const page = await open(`${stepped.url}/`);
  await page.agreesOn('guard_holding');
  expect(await page.innerText('.remedy')).toMatch(/freshet rollback.*freshet release/);
  const figures = () => page.locator('#hold tbody td:nth-child(2)').allInnerTexts();
  await until('the page to have the last comparison', async () => {
    const { comparison, usualLoss } = await stepped.guard();
    const losses = [comparison.served.loss, comparison.live.loss, usualLoss];
    expect(await figures()).toEqual(losses.map((loss) => loss.toPrecision(4)));
    return true;
  });
  const [served, live, usual] = (await figures()).map(Number);
  expect(served).toBeGreaterThan(1.3 * Math.max(live, usual));
  const [servedRate, liveRate] = await page.locator('#hold tbody td:nth-child(4)').allInnerTexts();
  expect(servedRate).toBe(liveRate);
  expect(await page.innerText('#hold')).toMatch(/break no bound.*does not show that a release is safe/);
  await page.tile('Rolling AUC').toContain('live model, not served');
  await page.shows('#strongest .note').toContain('in the served snapshot');
  await page.fitsEveryScreen();

  const strongest = async () => (await (await fetch(`${stepped.url}/page/report`)).json()).strongest;
  const effectOf = async (name) => {
    const [column, value] = name.split('=');
    const [{ contributions }] = await stepped.pipeline.explain([{ [column]: value }]);
    return contributions.find(({ feature }) => feature === name).contribution;
  };
  const [held] = await strongest();
  await command(stepped.url, 'release');
  const [released] = await until('a ranking', strongest);
  expect(released.effect).not.toBe(held.effect);
  expect(released.effect).toBeCloseTo(await effectOf(released.name), 4);
  await expect.poll(() => page.isHidden('#hold'), SOON).toBe(true);
});

test('features that were ranked before the latest examples come with their age', async (context) => {
  needs(context, 'chromium');
  const stepped = await new SteppedPipeline({ http: { listen: '127.0.0.1:0' } }).start();
  await stepped.learn(undefined, 4 * CHUNK);
  const page = await open(`${stepped.url}/`);
  await until('an age', async () => {
    await stepped.learn();
    return /log odds, as of \d+ s ago/.test(await page.innerText('#strongest .note'));
  });
});

test('a topic whose records are rejected from the start, or from some point on, shows the count, the reason and the remedy', async (context) => {
  needs(context, 'chromium', 'broker');
  const kafka = await connect();
  const folder = scratch();
  const renamed = clicks(3500).map((record) => record.replace('"click"', '"clicked_ad"'));
  const [neverGood, onceGood] = await Promise.all([kafka.topicOf(renamed), kafka.topicOf(clicks(1200))]);
  const [fresh, broken] = [neverGood, onceGood].map((topic) =>
    service(folder(`${topic}.yaml`, kafka.pipeline(topic, { name: topic, input: { label: 'click' } }))),
  );
  await broken.reaches(({ examples }) => examples === 1200);
  await kafka.send(onceGood, renamed);

  for (const trainer of [fresh, broken]) {
    const page = await open(`${await trainer.url()}/`);
    await page.agreesOn('records_rejected');
    await page.shows('.cause >> nth=0').toMatch(/^All of the last \d{3,} records are rejected.*the label "click"/);
    await page.tile('Rejected').toMatch(/Nearly all\s+of the latest records/);
    expect(await page.innerText('.remedy')).toContain('freshet check');
    await page.close();
  }
});
