// Simulated clicks whose conversion rates and delays both depend on their features, and whose true rates are known.
import { randomFrom } from '../../../models/support.js';

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const START = Date.parse('2024-03-01T00:00:00Z');
export const WAIT = DAY;
export const LEARN_AFTER = 15 * MINUTE;

const COLUMNS = { channel: 4, app: 10, site: 50 };
/** The median delay of each channel, in minutes. From 88% to 27% of a channel's conversions take under 15 minutes. */
export const USUAL_DELAYS = [2, 5, 15, 40];

/**
 * `logit` is the log odds of converting, and `shift(time, record)` is added to it. `traffic(time)` multiplies the clicks.
 * Each click has its `record`, its true `rate` and mean value `worth` within the window, and a `delay` if it converts.
 */
export function simulateClicks({
  days,
  perDay,
  seed = 1,
  wait = WAIT,
  logit = -2.5,
  delays = USUAL_DELAYS,
  shift = (_time, _record) => 0,
  traffic = (_time) => 1,
}) {
  const random = randomFrom(seed << 24);
  const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  const effects = Object.values(COLUMNS).map((size) => Array.from({ length: size }, () => 0.4 * normal()));
  const slowness = Array.from({ length: COLUMNS.app }, () => Math.exp(0.5 * normal()));
  const clicks = [];
  for (let time = 0; time < days * DAY; time += DAY / perDay / traffic(time)) {
    const picks = Object.values(COLUMNS).map((size) => Math.floor(size * random()));
    const [channel, app, site] = picks;
    const ts = START + Math.floor(time);
    const record = { id: `i${clicks.length}`, ts, channel: `c${channel}`, app: `a${app}`, site: `s${site}` };
    const margin = picks.reduce((sum, pick, column) => sum + effects[column][pick], logit + shift(time, record));
    const converts = 1 / (1 + Math.exp(-margin));
    // Delays are log-logistic, so some fall after the window.
    const median = delays[channel] * slowness[app] * MINUTE;
    const draw = random();
    const delay = random() < converts ? Math.ceil((median * draw) / (1 - draw)) : undefined;
    const rate = (converts * wait) / (wait + median);
    const meanAmount = 10 * (1 + channel);
    const amount = Math.ceil(100 * meanAmount * (0.5 + random())) / 100;
    clicks.push({ record, ts, rate, worth: rate * meanAmount, delay, amount });
  }
  return clicks;
}

export const convertsWithin = ({ delay = Infinity }, limit) => Number(delay <= limit);

/** Returns the outcome records, in the order of their times. */
export const outcomesOf = (clicks) =>
  clicks
    .filter(({ delay }) => delay !== undefined)
    .map(({ record, ts, delay, amount }) => ({ id: record.id, ts: ts + delay, amount }))
    .sort((a, b) => a.ts - b.ts);

export const between = (clicks, fromDay, toDay) =>
  clicks.filter(({ ts }) => ts >= START + fromDay * DAY && ts < START + toDay * DAY);

const meanOf = (clicks, read) => clicks.reduce((sum, click) => sum + read(click), 0) / clicks.length;

/** The mean prediction over the mean of the truth. */
export const calibrationOf = (clicks, predictionOf, truth = 'rate') =>
  meanOf(clicks, predictionOf) / meanOf(clicks, (click) => click[truth]);

/** The expected log loss of the predictions, less that of the true rates. */
export const excessLossOf = (clicks, predictionOf) =>
  meanOf(clicks, (click) => {
    const { rate } = click;
    const prediction = predictionOf(click);
    return rate * Math.log(rate / prediction) + (1 - rate) * Math.log((1 - rate) / (1 - prediction));
  });
