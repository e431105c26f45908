import { crc32 } from 'node:zlib';
import { bytesOf } from '../../base/vectors.js';
import type { ModelHeader } from '../../learning/model.js';
import { shortFloat } from '../../records/formats/json-text.js';
import type { Decoders, Records } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Contribution, Explanation, Predictor, Scores } from '../../serving/predictor.js';
import { versionOf } from '../../serving/predictors.js';
import type { ItemSelection, Recommendations, Recommender, Similarities } from '../../serving/recommender.js';
import { largestFirst } from '../../serving/scoring.js';
import { type Factors, topIndices } from './factors.js';
import { IdTable, idText } from './id-table.js';
import { RatingReader } from './input/rating-reader.js';

function dot(a: Float32Array, from: number, b: Float32Array, to: number, length: number): number {
  let sum = 0;
  for (let at = 0; at < length; at++) sum += a[from + at] * b[to + at];
  return sum;
}

const rounded = (value: number): number => shortFloat(Math.fround(value));

/** Serves a ratings model. An unknown user or item is treated as having zero bias and zero factors. */
export class RatingsPredictor implements Predictor, Recommender {
  readonly name: string;
  readonly version: string;
  readonly examples: number;
  readonly spec: ModelSpec;
  readonly recommender = this;
  private readonly users: IdTable;
  private readonly items: IdTable;
  private readonly reader: RatingReader;
  private readonly width: number;
  private lengths: Float32Array | undefined;

  constructor(
    { name, examples, spec }: ModelHeader,
    private readonly factors: Factors,
    decoders?: Decoders,
  ) {
    const { users, items, rank, mean } = factors;
    const checksum = [users.rows, items.rows].reduce((sum, rows) => crc32(bytesOf(rows), sum), crc32(String(mean)));
    this.version = versionOf(examples, checksum);
    this.name = name;
    this.examples = examples;
    this.spec = spec;
    this.width = rank + 1;
    this.users = IdTable.of(users);
    this.items = IdTable.of(items);
    this.reader = new RatingReader(spec, 'predict', decoders);
  }

  async predict(records: Records): Promise<Scores<number>> {
    return this.score(records, (user, item) => this.clamp(this.margin(user, item)));
  }

  async explain(records: Records): Promise<Scores<Explanation>> {
    return this.score(records, (user, item) => {
      const [ofUser, ofItem] = [this.reader.user, this.reader.item].map(({ name, text }) => `${name}=${text}`);
      const parts: [feature: string, contribution: number][] = [
        [ofUser, this.bias(this.factors.users.rows, user)],
        [ofItem, this.bias(this.factors.items.rows, item)],
        [`${ofUser} × ${ofItem}`, this.affinity(user, item)],
      ];
      const contributions = largestFirst(
        parts.map(
          ([feature, contribution]): Contribution => ({ feature, value: 1, weight: contribution, contribution }),
        ),
      );
      const margin = this.margin(user, item);
      return { prediction: this.clamp(margin), margin, baseline: this.factors.mean, contributions };
    });
  }

  recommend(id: string, choice: ItemSelection): Recommendations {
    const { rated, items } = this.factors;
    const user = this.users.findText(id);
    // Items are ranked by their unclamped margins, since many predictions may tie at the top of the scale.
    const margins = Float64Array.from(items.ends, (_, item) => this.margin(user, item));
    if (user >= 0 && !choice.includeRated)
      for (let at = rated.ends[user - 1] ?? 0; at < rated.ends[user]; at++) margins[rated.items[at]] = Number.NaN;
    const best = this.choose(margins, choice);
    return {
      known: user >= 0,
      items: best.map((item) => ({ item: idText(items, item), prediction: this.clamp(margins[item]) })),
    };
  }

  similar(id: string, choice: ItemSelection): Similarities {
    const { items, rank } = this.factors;
    const chosen = this.items.findText(id);
    if (chosen < 0) return { known: false, items: [] };
    const product = (a: number, b: number): number =>
      dot(items.rows, a * this.width + 1, items.rows, b * this.width + 1, rank);
    this.lengths ??= Float32Array.from(items.ends, (_, item) => Math.sqrt(product(item, item)));
    const { lengths } = this;
    const cosines = lengths.map((length, item) => product(chosen, item) / (length * lengths[chosen]));
    cosines[chosen] = Number.NaN;
    const best = this.choose(cosines, choice);
    return {
      known: true,
      items: best.map((item) => ({ item: idText(items, item), similarity: rounded(Math.min(1, cosines[item])) })),
    };
  }

  private choose(scores: Float32Array | Float64Array, { count, exclude, minRatings }: ItemSelection): number[] {
    for (const item of exclude.map((id) => this.items.findText(id))) if (item >= 0) scores[item] = Number.NaN;
    const { counts } = this.factors.items;
    for (let item = 0; item < counts.length; item++) if (counts[item] < minRatings) scores[item] = Number.NaN;
    return topIndices(scores, count);
  }

  private score<Result>(records: Records, resultOf: (user: number, item: number) => Result): Scores<Result> {
    const { user, item, tag, newColumns } = this.reader;
    const results = new Array<Result | undefined>(records.count);
    const ids = new Map<number, string>();
    const unknownFields = new Map<number, string[]>();
    const parsed = this.reader.read(records, (record) => {
      if (newColumns.size > 0) unknownFields.set(record, [...newColumns]);
      results[record] = resultOf(
        this.users.find(user.data, 0, user.length),
        this.items.find(item.data, 0, item.length),
      );
      const named = [tag, user, item].find(({ name, isSet }) => name === tag.name && isSet);
      if (named) ids.set(record, named.text);
    });
    return { results, ids, ...parsed, unknownFields, missingShards: [] };
  }

  private bias(rows: Float32Array, index: number): number {
    return index < 0 ? 0 : rows[index * this.width];
  }

  private affinity(user: number, item: number): number {
    const { users, items, rank } = this.factors;
    return user < 0 || item < 0 ? 0 : dot(users.rows, user * this.width + 1, items.rows, item * this.width + 1, rank);
  }

  private margin(user: number, item: number): number {
    const { users, items, mean } = this.factors;
    return mean + this.bias(users.rows, user) + this.bias(items.rows, item) + this.affinity(user, item);
  }

  private clamp(margin: number): number {
    return rounded(Math.max(this.factors.lowest, Math.min(this.factors.highest, margin)));
  }
}
