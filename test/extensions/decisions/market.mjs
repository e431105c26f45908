// A simulated market of ads, in which the oldest ad keeps making way for a new one. Tests and the benchmark share it.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { promisify } from 'node:util';
import { PYTHON } from '../../support/peers.mjs';

const TOPICS = 4;
/** Every learner gets the clicks of this many visits at once, after it has chosen for them all. */
const BATCH = 100;

/**
 * Returns everything that is random about a market, so that all learners meet the same visitors and the same luck.
 * `improvement` is how much higher each new ad's logit tends to be than that of the one before it.
 */
export function createMarket({ seed, visits, usualRate, improvement = 0, liveAds = 10, newAdEvery = 500 }) {
  let draws = 0;
  const uniform = () => (createHash('md5').update(`${seed} ${draws++}`).digest().readUInt32BE() + 0.5) / 2 ** 32;
  const normal = () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
  const anyTopic = () => Math.floor(TOPICS * uniform());
  const affinities = Array.from({ length: TOPICS }, () => Array.from({ length: TOPICS }, () => 0.4 * normal()));
  const ads = Array.from({ length: liveAds + Math.floor(visits / newAdEvery) }, (_, ad) => {
    const topic = anyTopic();
    const logit = Math.log(usualRate / (1 - usualRate)) + 0.8 * normal() + improvement * Math.max(0, ad + 1 - liveAds);
    return { topic, rates: affinities[topic].map((affinity) => 1 / (1 + Math.exp(-logit - affinity))) };
  });
  const visitOf = (_, visit) => ({ interest: anyTopic(), firstAd: Math.floor(visit / newAdEvery), luck: uniform() });
  return { seed, ads, liveAds, batch: BATCH, visits: Array.from({ length: visits }, visitOf) };
}

/** Returns the expected clicks of some choices, and their regret: how many more the best ads would have had. */
export function scoreOf({ ads, liveAds, visits }, choices) {
  let clicks = 0;
  let regret = 0;
  for (const [visit, { interest, firstAd }] of visits.entries()) {
    const rates = ads.slice(firstAd, firstAd + liveAds).map((ad) => ad.rates[interest]);
    clicks += rates[choices[visit]];
    regret += Math.max(...rates) - rates[choices[visit]];
  }
  return { clicks, regret };
}

/** Plays a market through the library, from a cold start, with the default model. */
export async function playFreshet(createPipeline, market, explore) {
  const { ads, liveAds, visits, seed } = market;
  const source = new PassThrough({ objectMode: true });
  const input = { label: 'click', crosses: [['interest', 'topic']] };
  const settings = { input, training: { workers: 1, linger: '1ms' }, serving: { explore } };
  const pipeline = await createPipeline(settings, { source });
  const progress = new EventEmitter();
  let learned = 0;
  pipeline.events.subscribe((event) => {
    if (event.type === 'learned') learned = event.examples;
    progress.emit('change');
  });
  const running = pipeline.run();
  const isServing = () => pipeline.choose([]).then(Boolean, () => false);
  while (!(await Promise.race([running, isServing()]))) await new Promise((resolve) => setTimeout(resolve, 10));

  async function play({ interest, firstAd, luck }, visit) {
    const context = { interest: `i${interest}` };
    const live = ads.slice(firstAd, firstAd + liveAds);
    const candidates = live.map(({ topic }, place) => ({ ad: `ad${firstAd + place}`, topic: `t${topic}` }));
    const [choice] = (await pipeline.choose(candidates, context, { id: `${seed}-${visit}` })).ranking;
    const click = Number(luck < live[choice].rates[interest]);
    return { choice, example: { ...context, ...candidates[choice], click } };
  }

  const choices = [];
  while (choices.length < visits.length) {
    const first = choices.length;
    const played = await Promise.all(visits.slice(first, first + BATCH).map((visit, at) => play(visit, first + at)));
    choices.push(...played.map(({ choice }) => choice));
    for (const { example } of played) source.write(example);
    while (learned < choices.length) await Promise.race([running, once(progress, 'change')]);
    // The first call after a batch fetches the model's new count of examples.
    await isServing();
  }
  source.end();
  await running;
  return scoreOf(market, choices);
}

/** Plays a market once for each of Vowpal Wabbit's settings, which are added to --cb_explore_adf. */
export async function playVw(market, settings) {
  const script = join(import.meta.dirname, 'market.py');
  const playing = promisify(execFile)(PYTHON, [script], { maxBuffer: 1 << 28 });
  playing.child.stdin.end(JSON.stringify({ market, settings }));
  return JSON.parse((await playing).stdout).map((choices) => scoreOf(market, choices));
}
