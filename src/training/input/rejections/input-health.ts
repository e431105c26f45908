import type { Problem } from '../../../base/health.js';
import type { Log } from '../../../base/log.js';
import type { LoadedDecoders } from '../../../records/decoders.js';
import { registryProblems, skipSchemas } from '../../../records/schemas/lookup.js';
import type { InputConfig } from '../../../records/settings.js';
import type { Source } from '../../../records/stream/source.js';
import type { CommandReply } from '../../../serving/commands.js';
import { enabledExtensions } from '../../interfaces/extension.js';
import type { PipelineView } from '../../monitoring/view.js';
import type { PipelineConfig } from '../../settings/pipeline.js';
import { CircuitBreaker, type Screen } from './circuit-breaker.js';
import { type RejectedCount, recordsRejected } from './problem.js';
import { recordCheck } from './record-check.js';

/** This many bad records in a row are reported as a problem, even where they do not stop learning. */
const REJECTED_TO_REPORT = 20;

/** Reports what is wrong with a run's input, and carries out `freshet skip`. */
export class InputHealth {
  private breaker: CircuitBreaker | undefined;
  /** Counts the first records of a topic while no spec can be inferred from them. */
  private unusable: RejectedCount | undefined;

  constructor(
    private readonly config: PipelineConfig,
    private readonly view: Pick<PipelineView, 'source' | 'totals' | 'rejections'>,
    private readonly log: Log,
  ) {}

  readonly noteUnusable = (count: RejectedCount | undefined): void => {
    this.unusable = count;
  };

  /** Puts a circuit breaker on a topic. Other streams cannot be read again, so stopping for them would gain nothing. */
  screenFor(source: Source, decoders: LoadedDecoders): Screen {
    if (!this.config.source.kafka) return (options) => source.read(options);
    const breaker = new CircuitBreaker(source, this.config.input.maxRejectedShare, this.log);
    this.breaker = breaker;
    return (options) => {
      // The check of a piece may be waiting for a schema when the reading ends.
      options.signal.addEventListener('abort', decoders.cancel);
      return breaker.read(options, recordCheck(options.spec, decoders));
    };
  }

  problems(): Problem[] {
    return [...(this.view.source?.problems?.() ?? []), ...registryProblems(this.inputs), ...this.rejectionProblems()];
  }

  skip(): CommandReply {
    const replies = [this.breaker?.skip(), this.view.source?.skip?.(), skipSchemas(this.inputs)];
    const skipped = replies.filter((message) => message !== undefined);
    if (skipped.length > 0) return { message: skipped.join(' '), skipped: true };
    const message = this.unusable
      ? 'There is no model yet to skip for. Records that cannot be read are passed over once usable ones follow.'
      : 'Learning had not stopped, so nothing is skipped.';
    return { message, skipped: false };
  }

  private get inputs(): Pick<InputConfig, 'registry'>[] {
    const { config } = this;
    return [config.input, ...enabledExtensions(config).flatMap((extension) => extension.inputs?.(config) ?? [])];
  }

  private rejectionProblems(): Problem[] {
    const stopped = this.breaker?.problem() ?? (this.unusable && recordsRejected(this.unusable, 'unread'));
    if (stopped) return [stopped];
    const rejected = this.view.totals.rejectedSinceExample;
    const latest = this.view.rejections?.latest.at(-1);
    if (!latest || rejected < REJECTED_TO_REPORT) return [];
    return [recordsRejected({ rejected, records: rejected, reason: `${latest.place}: ${latest.message}` }, 'skipped')];
  }
}
