import { failure } from '../../base/errors.js';
import type { Model } from '../../learning/model.js';
import type { Editions } from '../../serving/editions.js';
import type { ServingHold } from '../../training/serving-hold.js';

type Holder = Pick<ServingHold, 'snapshotEdition' | 'isHolding'>;

/** A large model takes longer to read than a broken feed takes to ruin it. */
async function* untilHeld(blocks: Model['blocks'], guard: Holder): AsyncIterable<Int32Array> {
  for await (const block of blocks) {
    if (guard.isHolding) throw failure('the guard began to hold while the live model was read. Its snapshot follows.');
    yield block;
  }
}

/** During a hold, the snapshot takes the place of the champion and of the model of its name. */
export function guardedEditions(live: Editions, guard: Holder, name?: string): Editions {
  const newest: Editions['newest'] = async () => {
    if (guard.isHolding) {
      const snapshot = await guard.snapshotEdition();
      return name === undefined || name === snapshot?.model.name ? snapshot : live.newest();
    }
    const edition = await live.newest();
    return edition && { ...edition, model: { ...edition.model, blocks: untilHeld(edition.model.blocks, guard) } };
  };
  return { ...live, newest };
}
