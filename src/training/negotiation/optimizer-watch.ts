import { isDeepStrictEqual } from 'node:util';
import { hasLanes } from '../../learning/optimizers/optimizer-type.js';
import type { Cluster } from '../../parameter-server/client/cluster.js';
import type { Settings } from '../../parameter-server/rpc/generated/shard.js';
import { needsGradients } from '../settings/optimizer-choice.js';
import type { InferenceContext } from './context.js';

/**
 * A change to or from an optimiser with lanes interrupts the other trainers, whose pushes no longer fit. They must
 * follow it, or two trainers would convert the weights back and forth for ever.
 */
export class OptimizerWatch {
  /** What this trainer's own settings last installed, and on which state of the shards. */
  private last: { hasLanes: boolean; stamps: unknown } | undefined;
  private isFollowing = false;

  constructor(
    private readonly context: InferenceContext,
    private readonly cluster: Cluster,
  ) {}

  installed({ optimizer }: Settings): void {
    if (!this.isFollowing) this.last = { hasLanes: hasLanes(optimizer), stamps: this.stamps() };
  }

  /** Whether another trainer has made such a change. A restart or a rollback, which may only have undone one, is not. */
  isOverruled({ optimizer }: Pick<Settings, 'optimizer'>): boolean {
    const { last } = this;
    const { config, log } = this.context;
    const isChanged = last?.hasLanes === !hasLanes(optimizer) && isDeepStrictEqual(last.stamps, this.stamps());
    this.isFollowing = isChanged && !needsGradients(config);
    if (this.isFollowing)
      log.info('Another trainer has changed the optimiser, and this one follows', { optimizer: optimizer?.type });
    return this.isFollowing;
  }

  private stamps(): unknown {
    return this.cluster.shards.map(({ stamp }) => stamp);
  }
}
