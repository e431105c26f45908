import type { CheckpointSection, SectionData } from '../../../../parameter-server/plugin.js';
import type { Election, Partition } from '../../../../parameter-server/rpc/generated/shard.js';
import { AggregateState } from '../state/aggregate-state.js';
import { restoreFrame, saveSegment, saveState, seedFrame } from '../state/frames.js';
import { segmentsOf } from '../state/segments.js';

class AggregateFrames implements SectionData {
  constructor(private readonly state: AggregateState) {}

  get bytes(): number {
    return this.state.bytes;
  }

  get isEmpty(): boolean {
    return this.state.aggregates.size === 0;
  }

  checkpointFrames(): Iterable<Uint8Array> {
    return saveState(this.state, Date.now());
  }

  restore(frame: Uint8Array): void {
    restoreFrame(this.state, frame);
  }

  modelFrame(segment: number, time: number): Uint8Array | undefined {
    const { first, end } = this.state.owned;
    return segment >= first && segment < end ? saveSegment(this.state, segment, time) : undefined;
  }

  seed(frame: Uint8Array): void {
    seedFrame(this.state, frame);
  }
}

/** One shard's aggregates. They are all in frames, so a rollback returns them to the checkpoint even if it skips rows. */
export class AggregatesSection implements CheckpointSection {
  readonly state: AggregateState;
  readonly data: SectionData;

  constructor(shardIndex: number, shardCount: number) {
    this.state = new AggregateState(segmentsOf(shardIndex, shardCount));
    this.data = new AggregateFrames(this.state);
  }

  save(): undefined {
    return undefined;
  }

  restore(): void {}

  /** After a seek the same events are read again, and they must not be added again. */
  onPartitionPlaced(): void {}

  onElection({ partition, sharedEnd }: Election): void {
    this.state.watermarks.cut((partition as Partition).name, sharedEnd);
  }
}
