import { sigmoid } from '../../learning/losses.js';
import { mix } from '../../records/features/hash.js';
import type { SimulationConfig } from './settings.js';

export const SIMULATED_FORMATS = ['json', 'csv', 'vw'] as const;
export type SimulatedFormat = (typeof SIMULATED_FORMATS)[number];

const HEX = Buffer.from('0123456789abcdef');
const PLACEHOLDER = '########';
const LABELS = { click: '1', noClick: '0' };
const VW_LABELS = { click: '+1', noClick: '-1' };
const BASE_LOGIT = -1.6;
/** The standard deviation of the sum of all fields' own effects on the logit. */
const SIGNAL = 1.3;

const uniform = (hash: number): number => (hash >>> 0) * 2 ** -32;
/** The sum of a hash's four bytes is approximately normal. */
const normal = (hash: number): number =>
  ((hash & 255) + ((hash >> 8) & 255) + ((hash >> 16) & 255) + (hash >>> 24) - 510) / 147.8;

/**
 * Simulates ad impressions. Each field's values follow Zipf's law, with between 8 and `cardinality` distinct values.
 * The logit sums an effect for each value, and a product of latent factors for each of the first pairs of fields. An
 * example depends only on the seed and its number, so any range can be generated again.
 */
export class ClickModel {
  readonly header: string;
  /** The length of every line, including its line end. */
  readonly lineBytes: number;
  private readonly template: Buffer;
  private readonly valueStarts: number[] = [];
  private readonly labelStart: number;
  private readonly logCardinalities: Float64Array;
  private readonly pairs: number;

  constructor(
    private readonly config: SimulationConfig,
    private readonly seed: number,
    private readonly format: SimulatedFormat,
  ) {
    const names = Array.from({ length: config.fields }, (_, field) => `f${field + 1}`);
    const lines = {
      json: `{"click":@,${names.map((name) => `"${name}":"${PLACEHOLDER}"`).join(',')}}`,
      csv: `@,${names.map(() => PLACEHOLDER).join(',')}`,
      vw: `@@ ${names.map((name) => `|${name} ${PLACEHOLDER}`).join(' ')}`,
    };
    this.header = format === 'csv' ? `click,${names.join(',')}\n` : '';
    this.template = Buffer.from(`${lines[format]}\n`);
    this.lineBytes = this.template.length;
    this.labelStart = this.template.indexOf('@');
    for (let at = this.template.indexOf('#'); at >= 0; at = this.template.indexOf('#', at + 8))
      this.valueStarts.push(at);
    const narrowest = Math.log(Math.min(8, config.cardinality) + 1);
    const widest = Math.log(config.cardinality + 1);
    this.logCardinalities = Float64Array.from(
      names,
      (_, field) => narrowest + (widest - narrowest) * (field / (names.length - 1)) ** 2,
    );
    this.pairs = Math.min(4, config.fields >> 1);
  }

  /** Writes example number `example` as a line at `start`, and returns its true probability of a click. */
  write(example: number, target: Buffer, start: number): number {
    const { fields, interactions, driftEvery, uniqueIds } = this.config;
    const exampleSeed = mix(mix(this.seed ^ Math.floor(example / 2 ** 32)) + mix(example | 0));
    const period = driftEvery ? Math.floor(example / driftEvery) : 0;
    target.set(this.template, start);
    let mainEffects = 0;
    let pairEffects = 0;
    let previous = 0;
    for (let field = 0; field < fields; field++) {
      const isId = uniqueIds && field === fields - 1;
      const rank = isId
        ? example
        : Math.exp(uniform(mix(exampleSeed + Math.imul(field + 1, 0x9e3779b1))) * this.logCardinalities[field]);
      const value = mix((rank | 0) + mix(field + 1));
      const identity = value ^ mix(this.seed + field);
      mainEffects += isId ? 0 : normal(mix(identity + Math.imul(Math.floor((period + (field % 3)) / 3), 0x27d4eb2f)));
      if (field < 2 * this.pairs && field % 2 === 1) {
        pairEffects +=
          normal(mix(identity + 1)) * normal(mix(previous + 1)) + normal(mix(identity + 2)) * normal(mix(previous + 2));
      }
      previous = identity;
      for (let digit = 0, at = start + this.valueStarts[field]; digit < 8; digit++)
        target[at++] = HEX[(value >>> (4 * digit)) & 15];
    }
    const probability = sigmoid(
      BASE_LOGIT + (SIGNAL * mainEffects) / Math.sqrt(fields) + (interactions * pairEffects) / Math.sqrt(this.pairs),
    );
    const isClick = uniform(mix(exampleSeed)) < probability;
    const labels = this.format === 'vw' ? VW_LABELS : LABELS;
    target.write(isClick ? labels.click : labels.noClick, start + this.labelStart, 'latin1');
    return probability;
  }

  /** Returns the lines of `count` examples, starting at example number `first`. */
  lines(first: number, count: number): Buffer {
    const bytes = Buffer.allocUnsafe(count * this.lineBytes);
    for (let row = 0; row < count; row++) this.write(first + row, bytes, row * this.lineBytes);
    return bytes;
  }
}
