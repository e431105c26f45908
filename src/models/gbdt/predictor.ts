import { isDeepStrictEqual } from 'node:util';
import { crc32 } from 'node:zlib';
import { likeliest, probabilitiesOf } from '../../learning/classes.js';
import { predictionOf } from '../../learning/losses.js';
import type { Rows } from '../../records/features/rows.js';
import { shortFloat } from '../../records/formats/json-text.js';
import { type Decoders, Parser } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import { largestFirst, type Reading, scoreInParts } from '../../serving/parts.js';
import type { Contribution, Explanation, Prediction, Predictor } from '../../serving/predictor.js';
import type { PredictorFactory } from '../../serving/predictors.js';
import { versionOf } from '../../serving/predictors.js';
import { nameOf } from './forest/describe.js';
import type { Forest, TreeFeature } from './forest/forest.js';
import { shapleyValues } from './forest/shapley.js';
import { Walker } from './forest/walker.js';

/** Nodes that are visited between two looks at the clock. */
const NODES_TO_A_TURN = 50_000;

function splitsOn({ features }: Forest, { keys, fields }: Rows, at: number): boolean {
  return features.some((feature) =>
    'field' in feature
      ? feature.field === fields[at]
      : feature.key[0] === keys[2 * at] && feature.key[1] === keys[2 * at + 1],
  );
}

/** All that serving knows of trees. Versions that read records alike share it, as its parsers are costly to make. */
export class TreeScorer {
  private readonly reading: ModelSpec;
  private readonly plain: Parser;
  private named: Parser | undefined;
  private readonly names: string[] = [];

  constructor(
    spec: ModelSpec,
    private readonly decoders: Decoders = {},
  ) {
    this.reading = { ...spec, forest: undefined, laterColumns: undefined };
    this.plain = new Parser(this.reading, 'predict', decoders);
  }

  reads(spec: ModelSpec): boolean {
    return isDeepStrictEqual({ ...spec, forest: undefined, laterColumns: undefined }, this.reading);
  }

  over(spec: ModelSpec, forest: Forest): Pick<Predictor, 'spec' | 'predict' | 'explain'> {
    const walker = new Walker(forest);
    const margins = new Float64Array(forest.base.length);
    const nodes = forest.trees.reduce((sum, tree) => sum + tree.length, 0);
    const predict = (rows: Rows, row: number): Prediction => {
      walker.load(rows, row);
      walker.score(margins, rows.offsets[row]);
      return spec.classes ? probabilitiesOf(spec.classes, margins) : predictionOf(spec, margins[0]);
    };
    const explain = (rows: Rows, row: number): Explanation => {
      const prediction = predict(rows, row);
      const chosen = likeliest(margins);
      const { baseline, contributions } = shapleyValues(walker, chosen);
      const all = forest.features.flatMap((feature, at): Contribution[] => {
        const contribution = contributions[at];
        if (contribution === 0) return [];
        const [name, value] = this.describe(feature, walker.values[at], rows, row);
        return [{ feature: name, value, weight: value && contribution / value, contribution }];
      });
      return {
        prediction,
        ...(spec.classes && { class: spec.classes[chosen] }),
        margin: margins[chosen],
        baseline: baseline + rows.offsets[row],
        contributions: largestFirst(all),
      };
    };
    const rowsToATurn = (nodesToARow: number): number => Math.ceil(NODES_TO_A_TURN / nodesToARow);
    const readingOf = (parser: Parser): Reading => ({
      parser,
      spec,
      decoders: this.decoders,
      uses: (feature) => splitsOn(forest, parser.encoder.rows, feature),
    });
    return {
      spec,
      predict: (records, deadline) => {
        const { rows } = this.plain.encoder;
        return scoreInParts(
          readingOf(this.plain),
          records,
          deadline,
          () => (row) => predict(rows, row),
          rowsToATurn(forest.trees.length),
        );
      },
      explain: (records, deadline) => {
        this.named ??= new Parser(this.reading, 'predict', this.decoders, this.names);
        const { rows } = this.named.encoder;
        return scoreInParts(
          readingOf(this.named),
          records,
          deadline,
          () => (row) => explain(rows, row),
          rowsToATurn(4 * nodes),
        );
      },
    };
  }

  /** A category is named with its value, even one that no tree lists. Lacking a feature contributes too. */
  private describe(feature: TreeFeature, value: number, rows: Rows, row: number): [name: string, value: number] {
    if ('field' in feature) {
      const place = rows.fields.subarray(rows.starts[row], rows.starts[row + 1]).lastIndexOf(feature.field);
      if (place >= 0) return [this.names[rows.starts[row] + place], 1];
    }
    return Number.isNaN(value) ? [`${nameOf(feature)} (missing)`, 0] : [nameOf(feature), shortFloat(value)];
  }
}

export function treePredictors(decoders: Decoders | undefined): PredictorFactory {
  let scorer: TreeScorer | undefined;
  return ({ name, examples, spec }) => {
    if (!scorer?.reads(spec)) scorer = new TreeScorer(spec, decoders);
    const version = versionOf(examples, crc32(JSON.stringify(spec)));
    return { name, examples, version, ...scorer.over(spec, spec.forest as Forest) };
  };
}
