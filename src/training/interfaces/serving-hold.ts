import type { HoldReport } from '../../parameter-server/rpc/generated/shard.js';
import type { SnapshotHolder } from '../../serving/fallback.js';
import type { ModelVersion } from '../../serving/model-versions.js';

/** Lets an extension keep the live model from callers, and serve and publish a snapshot in its place. */
export interface ServingHold extends SnapshotHolder {
  /** Whether the latest examples are suspect, which they can be before a hold begins. */
  readonly isAlarmed: boolean;
  snapshotVersion(): Promise<ModelVersion | undefined>;
  /** Returns the report that each heartbeat sends to the shards, so that other trainers hold too. */
  report(): HoldReport | undefined;
  /** Accepts the live model as it is. Returns whether this trainer was holding. */
  release(): Promise<boolean>;
}
