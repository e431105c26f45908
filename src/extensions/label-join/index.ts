import { connectionFor } from '../../kafka/pipeline.js';
import { rightsToRead } from '../../kafka/rights/required-rights.js';
import type { ShardComponent } from '../../parameter-server/plugin.js';
import { RECORD_KEY } from '../../records/key-time/values.js';
import type { Extension } from '../../training/interfaces/extension.js';
import { formatCount } from '../../training/monitoring/progress.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { earlyScores } from './early/requests.js';
import type { JoinCounts, JoinFigures } from './figures.js';
import type { JoinedSource } from './joined-source.js';
import { joinedLabels } from './joined-spec.js';
import type { OutcomesConfig } from './settings.js';
import { settings } from './settings.js';
import { shardPlugin } from './shard-plugin.js';

declare module '../../training/run-contract.js' {
  interface Summary {
    join?: JoinCounts;
  }
}

const CHECK_TIMEOUT_MS = 60_000;

function describeJoin({ examples, outcomes }: JoinCounts): string {
  const list = (counts: Record<string, number>): string =>
    Object.entries(counts)
      .filter(([, count]) => count > 0)
      .map(([result, count]) => `${formatCount(count)} ${result}`)
      .join(', ') || 'none';
  return `Joined examples: ${list(examples)}; outcomes: ${list(outcomes)}`;
}

/** Labels each example by the outcomes with its key that arrive within a window. */
export const labelJoin: Extension & ShardComponent = {
  kind: 'extension',
  name: 'label-join',
  settings,
  shard: shardPlugin,
  isEnabled: ({ outcomes }) => outcomes !== undefined,
  externalLabels: (config: PipelineConfig) => config.outcomes && joinedLabels(config, config.outcomes),
  inputs: ({ outcomes }) => (outcomes ? [outcomes.input] : []),
  earlyScores,
  kafkaRights(config) {
    const kafka = config.outcomes?.source.kafka;
    return kafka ? rightsToRead(connectionFor(kafka, config), [kafka.topic]) : [];
  },
  async wrapSource(open, context) {
    if (context.isEmbedded) return open(context);
    const { key, time } = context.config.outcomes as OutcomesConfig;
    const { joinOutcomes } = await import('./open.js');
    const examples = await open({
      ...context,
      keepsKeys: key === RECORD_KEY,
      keepsTimes: time === undefined,
      keepsOrderFor: 'the join with outcomes',
    });
    return joinOutcomes(examples, context);
  },
  async start({ view }) {
    const { defineJoinMetrics } = await import('./metrics.js');
    const { joinPanel } = await import('./panel.js');
    // The source opens later, and a program that embeds the pipeline may supply one that joins nothing.
    const figures = (): JoinFigures | undefined => (view.source as Partial<JoinedSource> | undefined)?.joinFigures?.();
    return {
      defineMetrics: (define) => defineJoinMetrics(figures, define),
      status: () => ({ join: figures() }),
      panel: () => joinPanel(figures()),
      summary() {
        const counts = figures();
        return { join: counts && { examples: counts.examples, outcomes: counts.outcomes, early: counts.early } };
      },
    };
  },
  async check(source, layout) {
    const { lines, warnings, problems } = await (source as JoinedSource).inspectJoin(
      AbortSignal.timeout(CHECK_TIMEOUT_MS),
      layout,
    );
    return { lines: ['Label join:', ...lines, ...warnings.map((warning) => `Warning: ${warning}`)], problems };
  },
  describeSummary: ({ join }) => (join ? [describeJoin(join)] : []),
};
