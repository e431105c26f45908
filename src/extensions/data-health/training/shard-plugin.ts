import type { CheckpointSection, PluginHandler, SectionData, ShardPlugin } from '../../../parameter-server/plugin.js';
import { decodeMessage, PROFILE_SECTION, type ProfileMessage, TrainingProfile } from '../profile/training-profile.js';

/** Shard 0 keeps the profile of all trainers' records, as one frame. */
class ProfileFrames implements SectionData {
  /** The profile is small and bounded, and takes none of the memory that is allowed for keys. */
  readonly bytes = 0;
  private profile: TrainingProfile | undefined;
  /** Servers ask for the frame more often than it changes. */
  private frame: Uint8Array | undefined;

  constructor(private readonly isFirstShard: boolean) {}

  get isEmpty(): boolean {
    return this.profile === undefined;
  }

  add({ state, parts }: ProfileMessage): void {
    this.profile ??= new TrainingProfile();
    this.profile.state = state;
    for (const part of parts) this.profile.add(part);
    this.frame = undefined;
  }

  checkpointFrames(): Uint8Array[] {
    const frame = this.modelFrame(0);
    return frame ? [frame] : [];
  }

  restore(frame: Uint8Array): void {
    if (!this.isFirstShard) return;
    this.profile = TrainingProfile.decode(frame);
    this.frame = undefined;
  }

  modelFrame(segment: number): Uint8Array | undefined {
    if (segment > 0) return undefined;
    this.frame ??= this.profile?.encode();
    // A reply's memory may be handed over to another thread.
    return this.frame?.slice();
  }

  seed(frame: Uint8Array): void {
    this.restore(frame);
  }
}

type ProfileSection = CheckpointSection & { data: ProfileFrames };

function createSection(shardIndex: number): ProfileSection {
  return {
    data: new ProfileFrames(shardIndex === 0),
    save: () => undefined,
    restore() {},
    onPartitionPlaced() {},
    onElection() {},
  };
}

function createHandler(): PluginHandler<ProfileSection> {
  const trainersBehind = new Set<object>();
  return {
    handle(request, { connection, requireState, markDirty }) {
      const { state, parts } = decodeMessage(request.body);
      if (state.isBehind) trainersBehind.add(connection);
      else trainersBehind.delete(connection);
      const { data } = requireState().section;
      // A stream's pushes make checkpoints due, and its last few samples are not worth one of their own.
      if (data.isEmpty || !state.stream) markDirty();
      data.add({ parts, state: { ...state, isBehind: trainersBehind.size > 0 } });
      return { ...request, body: new Uint8Array(0) };
    },
    onConnectionClosed: (connection) => trainersBehind.delete(connection),
  };
}

export const shardPlugin: ShardPlugin<ProfileSection> = {
  // A sample is as good after a restart or a seek as it was before.
  skipsStalenessCheck: true,
  section: { key: PROFILE_SECTION, segments: 1, create: createSection, seedsShard: (_, index) => index === 0 },
  loadHandler: async () => createHandler(),
};
