import { isDeepStrictEqual } from 'node:util';
import { crc32 } from 'node:zlib';
import { likeliest, probabilitiesOf } from '../../learning/classes.js';
import { predictionOf } from '../../learning/losses.js';
import type { Rows } from '../../records/features/rows.js';
import { shortFloat } from '../../records/formats/json-text.js';
import { type Decoders, Parser } from '../../records/parser.js';
import type { ModelSpec } from '../../records/spec.js';
import type { Contribution, Explanation, Prediction, Predictor } from '../../serving/predictor.js';
import type { PredictorFactory } from '../../serving/predictors.js';
import { versionOf } from '../../serving/predictors.js';
import { largestFirst, type ScoringContext, scoreInParts } from '../../serving/scoring.js';
import { nameOf } from './forest/describe.js';
import type { Forest, TreeFeature } from './forest/forest.js';
import { shapleyValues } from './forest/shapley.js';
import { TreeWalker } from './forest/walker.js';

/** The tree nodes that are visited between two checks of the request's deadline. */
const NODES_PER_PART = 50_000;

function splitsOn({ features }: Forest, { keys, fields }: Rows, at: number): boolean {
  return features.some((feature) =>
    'field' in feature
      ? feature.field === fields[at]
      : feature.key[0] === keys[2 * at] && feature.key[1] === keys[2 * at + 1],
  );
}

/** Scores and explains records with trees. Parsers are costly to create, so model versions that parse alike share a scorer. */
class TreeScorer {
  private readonly reading: ModelSpec;
  private readonly parser: Parser;
  private namingParser: Parser | undefined;
  private readonly names: string[] = [];

  constructor(
    spec: ModelSpec,
    private readonly decoders: Decoders = {},
  ) {
    this.reading = { ...spec, forest: undefined, laterColumns: undefined };
    this.parser = new Parser(this.reading, 'predict', decoders);
  }

  canParse(spec: ModelSpec): boolean {
    return isDeepStrictEqual({ ...spec, forest: undefined, laterColumns: undefined }, this.reading);
  }

  predictorFor(spec: ModelSpec, forest: Forest): Pick<Predictor, 'spec' | 'predict' | 'explain'> {
    const walker = new TreeWalker(forest);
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
    const rowsPerPart = (nodesPerRow: number): number => Math.ceil(NODES_PER_PART / nodesPerRow);
    const readingOf = (parser: Parser): ScoringContext => ({
      parser,
      spec,
      decoders: this.decoders,
      uses: (feature) => splitsOn(forest, parser.encoder.rows, feature),
    });
    return {
      spec,
      predict: (records, deadline) => {
        const { rows } = this.parser.encoder;
        return scoreInParts(
          readingOf(this.parser),
          records,
          deadline,
          () => (row) => predict(rows, row),
          rowsPerPart(forest.trees.length),
        );
      },
      explain: (records, deadline) => {
        this.namingParser ??= new Parser(this.reading, 'predict', this.decoders, this.names);
        const { rows } = this.namingParser.encoder;
        return scoreInParts(
          readingOf(this.namingParser),
          records,
          deadline,
          () => (row) => explain(rows, row),
          rowsPerPart(4 * nodes),
        );
      },
    };
  }

  /**
   * Names a contribution. A category's name includes its value, even a value that no tree lists. A missing feature can
   * contribute too.
   */
  private describe(feature: TreeFeature, value: number, rows: Rows, row: number): [name: string, value: number] {
    if ('field' in feature) {
      const position = rows.fields.subarray(rows.starts[row], rows.starts[row + 1]).lastIndexOf(feature.field);
      if (position >= 0) return [this.names[rows.starts[row] + position], 1];
    }
    return Number.isNaN(value) ? [`${nameOf(feature)} (missing)`, 0] : [nameOf(feature), shortFloat(value)];
  }
}

export function treePredictors(decoders: Decoders | undefined): PredictorFactory {
  let scorer: TreeScorer | undefined;
  return ({ name, examples, spec }) => {
    if (!scorer?.canParse(spec)) scorer = new TreeScorer(spec, decoders);
    const version = versionOf(examples, crc32(JSON.stringify(spec)));
    return { name, examples, version, ...scorer.predictorFor(spec, spec.forest as Forest) };
  };
}
