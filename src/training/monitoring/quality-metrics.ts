import type { DefineMetric, MetricSeries } from '../../base/metrics.js';
import type { BaselineFigures } from '../../learning/evaluation/baseline.js';
import type { BreakdownFigures } from '../../learning/evaluation/breakdown.js';
import type { Figures } from '../../learning/evaluation/tally.js';
import { championName, labelledQualities } from './model-labels.js';
import { clusterBreakdown, type PipelineView } from './view.js';

type Labels = Record<string, string>;
type Labelled<Item> = [labels: Labels, item: Item | undefined][];

const FIGURES: [name: string, figure: Exclude<keyof Figures, 'custom' | 'top'>, help: string][] = [
  ['auc', 'auc', 'Area under the ROC curve'],
  ['average_precision', 'averagePrecision', 'Area under the precision-recall curve'],
  ['logloss', 'logloss', 'Mean log loss'],
  ['normalized_entropy', 'normalizedEntropy', 'Log loss relative to always predicting the observed rate'],
  ['calibration_ratio', 'calibration', 'Predicted rate divided by observed rate'],
  ['rmse', 'rmse', 'Root mean squared error'],
  ['accuracy_ratio', 'accuracy', 'The share of examples whose likeliest class was right'],
  ['hinge_loss', 'hinge', 'Mean hinge loss'],
  ['deviance', 'deviance', 'Mean Poisson or Tweedie deviance'],
  ['pinball_loss', 'pinball', 'Mean pinball loss'],
  ['coverage_ratio', 'coverage', 'The share of labels that are at most their predicted quantile'],
  ['examples', 'examples', 'Number of examples'],
];

const TOP_FIGURES = [
  ['top_precision_ratio', 'precision', 'Precision in this share of the highest scores'],
  ['top_recall_ratio', 'recall', 'Recall in this share of the highest scores'],
  ['top_threshold', 'threshold', 'The prediction at which this share of the highest scores starts'],
] as const;

const DIFFERENCES = [
  ['loss_difference', 'difference', 'The model’s mean loss minus the baseline’s'],
  ['auc_difference', 'aucDifference', 'The model’s AUC minus the baseline’s'],
] as const;

/** The metrics of how well the model predicts: on the stream, on held-out files, by segment and beside the baseline. */
export class QualityMetrics {
  private qualities: ReturnType<typeof labelledQualities> = [];
  private segments: Labelled<Figures> = [];
  private baselines: Labelled<BaselineFigures> = [];

  constructor(
    private readonly view: PipelineView,
    private readonly define: DefineMetric,
  ) {
    this.defineStream();
    this.defineHeldOut();
    this.defineBaseline();
    const labels = ['model', 'column', 'value'];
    // Segments were released under the name of slices, which dashboards rely on.
    this.defineFigures('slice', 'the latest examples with this value', labels, () => this.segments);
  }

  /** Call it before each scrape. The labels of segments are values from the data, which not every reader may see. */
  refresh(showsValues: boolean): void {
    const { view } = this;
    const model = championName(view);
    const { rolling, cumulative } = clusterBreakdown(view) ?? {};
    const byValue = ({ segments = {} }: BreakdownFigures = {}): Labelled<Figures> =>
      Object.entries(segments).flatMap(([column, values]) =>
        Object.entries(values).map(([value, figures]): Labelled<Figures>[0] => [{ model, column, value }, figures]),
      );
    this.qualities = labelledQualities(view);
    this.segments = showsValues ? byValue(rolling) : [];
    this.baselines = [
      [{ model, span: 'rolling' }, rolling?.baseline],
      [{ model, span: 'cumulative' }, cumulative?.baseline],
      [{ model, span: 'held_out' }, view.heldOut?.baseline],
    ];
  }

  private defineFigures(prefix: string, subject: string, labelNames: string[], read: () => Labelled<Figures>): void {
    for (const [name, figure, help] of FIGURES)
      this.define(`${prefix}_${name}`, `${help}, for ${subject}`, labelNames, () =>
        read().map(([labels, figures]) => [labels, figures?.[figure]]),
      );
  }

  private defineWithTop(prefix: string, subject: string, labelNames: string[], read: () => Labelled<Figures>): void {
    this.defineFigures(prefix, subject, labelNames, read);
    for (const [name, figure, help] of TOP_FIGURES)
      this.define(`${prefix}_${name}`, `${help}, for ${subject}`, [...labelNames, 'share'], () =>
        read().flatMap(
          ([labels, figures]): MetricSeries =>
            (figures?.top ?? []).map((top) => [{ ...labels, share: top.share }, top[figure]]),
        ),
      );
  }

  private defineStream(): void {
    for (const span of ['rolling', 'cumulative'] as const) {
      const subject = `${span === 'rolling' ? 'the latest' : 'all'} examples, each scored before it was learned`;
      this.defineWithTop(span, subject, ['model', 'scope', 'role'], () =>
        this.qualities.map(([labels, quality]) => [labels, quality?.[span]]),
      );
    }
  }

  private defineHeldOut(): void {
    const { view } = this;
    const define = (name: string, help: string, read: () => number | undefined): void =>
      this.define(`held_out_${name}`, help, ['model'], () => [[{ model: championName(view) }, read()]]);
    this.defineWithTop('held_out', 'the held-out files', ['model'], () => [
      [{ model: championName(view) }, view.heldOut?.figures],
    ]);
    define('timestamp_seconds', 'When the held-out files were last scored', () => view.heldOut?.time);
    define('failures_total', 'Times that the held-out files could not be scored', () => view.heldOut?.failures);
  }

  private defineBaseline(): void {
    const define = (name: string, help: string, read: (baseline: BaselineFigures) => number | undefined): void =>
      this.define(`baseline_${name}`, help, ['model', 'span'], () =>
        this.baselines.map(([labels, baseline]) => [labels, baseline && read(baseline)]),
      );
    this.defineWithTop('baseline', 'one side, on the examples that both scored', ['model', 'span', 'side'], () =>
      this.baselines.flatMap(
        ([labels, baseline]): Labelled<Figures> => [
          [{ ...labels, side: 'baseline' }, baseline],
          [{ ...labels, side: 'model' }, baseline?.model],
        ],
      ),
    );
    define('missing_examples', 'Examples without a usable score of the baseline', ({ missing }) => missing);
    for (const [name, field, help] of DIFFERENCES) {
      define(name, help, (baseline) => baseline[field]?.mean);
      for (const end of ['low', 'high'] as const)
        define(`${name}_${end}`, `${help}: the ${end} end of its 95% interval`, (baseline) => baseline[field]?.[end]);
    }
  }
}
