import { type Problem, rebuilding } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import type { ModelHeader } from '../../learning/model.js';
import type { PartitionEnd } from '../../parameter-server/rpc/generated/shard.js';
import { hasReached } from '../../parameter-server/shard/rebuild.js';
import type { Coverage } from '../../records/stream/ranges.js';
import type { Source } from '../../records/stream/source.js';
import type { PipelineConfig } from '../settings/pipeline.js';

/**
 * A solver's rebuild. A solver that has lost its state rereads its topic, and a fit of only the oldest records must not
 * replace the lost model. No model is therefore adopted until reading reaches the offsets at which the topic ended when
 * the run started.
 */
export class CatchUp {
  private target: { ends: PartitionEnd[]; atLeast: number } | undefined;
  private examples = 0;

  constructor(private readonly log: Log) {}

  get isPending(): boolean {
    return this.target !== undefined;
  }

  /**
   * Starts a rebuild, for a run that has lost its records or its fit. `lastGood` is the newest surviving model, if any.
   */
  async begin(
    config: PipelineConfig,
    source: Source,
    lastGood: ModelHeader | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    const earlier = await source.earlierProgress?.(signal);
    const examples = lastGood?.examples ?? earlier?.examples;
    if (!examples) return;
    // A stream that cannot be read from its start must supply an evaluation window of examples.
    const atLeast = earlier?.isReplayable ? 0 : Math.min(examples, config.evaluation.windowExamples);
    this.target = { ends: earlier?.ends ?? [], atLeast };
    this.log.warn('An earlier model is lost. The new one is neither served nor published until it has caught up.');
  }

  /** Whether a model of this many examples, fitted after reading these ranges, may be adopted. */
  allows(read: Coverage, examples: number, isWindowFull = false): boolean {
    const { target } = this;
    this.examples = examples;
    if (!target) return true;
    if (!hasReached(read, target.ends) || (examples < target.atLeast && !isWindowFull)) return false;
    this.end();
    return true;
  }

  /** Returns whether there was a rebuild to end. */
  end(): boolean {
    if (!this.target) return false;
    this.target = undefined;
    this.log.info('The rebuild is over', { examples: this.examples });
    return true;
  }

  problem(): Problem | undefined {
    return this.target && rebuilding(`has read ${this.examples} examples, and has yet to catch up`);
  }
}
