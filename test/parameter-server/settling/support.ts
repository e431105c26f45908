import { drawsOf } from '../../training/late-columns/support.js';

const sigmoid = (margin) => 1 / (1 + Math.exp(-margin));

/** Clicks with their true `chance`. Most have a coupon, which raises it, so a model that loses that column predicts too few. */
export function visits(count, seed) {
  const { uniform, flip } = drawsOf(seed);
  return Array.from({ length: count }, () => {
    const site = Math.floor(8 * uniform());
    const ad = Math.floor(6 * uniform());
    const hasCoupon = flip(0.8);
    const chance = sigmoid(-2 + 0.2 * site - 0.15 * ad + 1.2 * hasCoupon + 0.4 * ((site + ad) % 2));
    const record = { click: flip(chance), site: `s${site}`, ad: `a${ad}`, ...(hasCoupon && { coupon: 'spring' }) };
    return { record, chance };
  });
}

export const linesOf = (count, seed) => visits(count, seed).map(({ record }) => JSON.stringify(record));
export const fileOf = (count, seed) => `${linesOf(count, seed).join('\n')}\n`;

export const PROBES = visits(300, 999);
export const PROBE_FILE = fileOf(300, 999);

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The probes' mean prediction, over their true mean chance. */
export const calibrationOf = (predictions) => sum(predictions) / sum(PROBES.map(({ chance }) => chance));

/** Scores the probes over HTTP. */
export async function probe(url, model?) {
  const body = JSON.stringify({ model, instances: PROBES.map(({ record: { click, ...request } }) => request) });
  const response = await fetch(`${url}/v1/predict`, { method: 'POST', body });
  const { predictions, version } = await response.json();
  const examples = Number.parseInt(version, 10);
  return { status: response.status, examples, calibration: predictions && calibrationOf(predictions) };
}
