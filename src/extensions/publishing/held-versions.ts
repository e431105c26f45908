import { failure } from '../../base/errors.js';
import type { Model } from '../../learning/model.js';
import type { ModelVersionSource } from '../../serving/model-versions.js';
import type { ServingHold } from '../../training/interfaces/serving-hold.js';

type Holder = Pick<ServingHold, 'snapshotVersion' | 'isHolding'>;

/** Corrupt data can ruin a large model while it is being read, so a hold aborts the read. */
async function* untilHeld(blocks: Model['blocks'], hold: Holder): AsyncIterable<Int32Array> {
  for await (const block of blocks) {
    if (hold.isHolding)
      throw failure('the guard began to hold while the live model was read. The snapshot is published instead.');
    yield block;
  }
}

/** During a hold, the snapshot replaces the champion, and also the model that has the snapshot's name. */
export function versionsUnderHold(live: ModelVersionSource, hold: Holder, name?: string): ModelVersionSource {
  const newest: ModelVersionSource['newest'] = async () => {
    if (hold.isHolding) {
      const snapshot = await hold.snapshotVersion();
      return name === undefined || name === snapshot?.model.name ? snapshot : live.newest();
    }
    const version = await live.newest();
    return version && { ...version, model: { ...version.model, blocks: untilHeld(version.model.blocks, hold) } };
  };
  return { ...live, newest };
}
