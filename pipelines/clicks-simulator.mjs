// Writes three days of made-up ad traffic to impressions.jsonl and clicks.jsonl: node clicks-simulator.mjs [SEED]
//
// Each impression carries `prod_score`, from a production model that is refitted at midnight. New ads keep replacing old
// ones, and that model knows an ad only from the next midnight on.
import { writeFileSync } from 'node:fs';
import { seededRandom } from './seeded-random.mjs';

const [seed = 1] = process.argv.slice(2).map(Number);
const { random, below, anyOf, normal } = seededRandom(seed);

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;
const START = Date.UTC(2024, 0, 1);
const DAYS = 3;
const IMPRESSIONS = 60_000;
const IMPRESSIONS_A_NEW_AD = 600;
const BASE_LOGIT = -2.5;
const DEVICES = [
  { name: 'phone', effect: 0.3, medianDelay: 2 * MINUTE },
  { name: 'tablet', effect: 0, medianDelay: 3 * MINUTE },
  { name: 'desktop', effect: -0.3, medianDelay: 8 * MINUTE },
];

const sigmoid = (logit) => 1 / (1 + Math.exp(-logit));
const sites = Array.from({ length: 20 }, (_, index) => ({ name: `site-${index}`, effect: 0.5 * normal() }));

let adCount = 0;
const newAd = (since) => ({ name: `ad-${adCount++}`, effect: 0.9 * normal(), since });
const ads = Array.from({ length: 20 }, () => newAd(START - DAY));

const impressions = [];
const clicks = [];
for (let row = 0; row < IMPRESSIONS; row++) {
  const time = START + Math.floor((row * DAYS * DAY) / IMPRESSIONS);
  if (row % IMPRESSIONS_A_NEW_AD === 0) ads[below(ads.length)] = newAd(time);
  const [ad, site, device] = [anyOf(ads), anyOf(sites), anyOf(DEVICES)];
  const logitWithoutAd = BASE_LOGIT + site.effect + device.effect;
  const isAdKnown = ad.since < time - (time % DAY);
  const id = `i${row}`;
  impressions.push({
    id,
    ts: new Date(time),
    ad: ad.name,
    site: site.name,
    device: device.name,
    prod_score: Number(sigmoid(logitWithoutAd + (isAdKnown ? ad.effect : 0)).toFixed(4)),
  });
  if (random() < sigmoid(logitWithoutAd + ad.effect))
    clicks.push({ id, ts: new Date(time + device.medianDelay * Math.exp(1.2 * normal())) });
}
clicks.sort((a, b) => a.ts - b.ts);

const asLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');
writeFileSync('impressions.jsonl', asLines(impressions));
writeFileSync('clicks.jsonl', asLines(clicks));
