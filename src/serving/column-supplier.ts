import { type Component, componentsOf } from '../base/components.js';
import type { Log } from '../base/log.js';
import type { Model } from '../learning/model.js';
import type { ShardClient } from '../parameter-server/client/shard-client.js';
import type { Decoders, Records } from '../records/parser.js';
import type { ModelSpec } from '../records/spec.js';
import type { Piece } from '../records/stream/source.js';

/* A model's supplied columns come from stored state, and not from the record. This is how scoring gets their values. */

export interface SuppliedRecords {
  records: Records;
  valuesOf(record: number): Record<string, number | string | null>;
}

export interface ColumnSupplier {
  /** When the state was copied, in epoch milliseconds. Absent if the state is live. */
  readonly takenAt?: number;
  /** Returns requests with their values. They leave the state as it is, and do not affect each other. */
  supply(requests: Records, spec: ModelSpec): Promise<SuppliedRecords>;
  /** Gives the rows of files their values. Each row also counts for those after it, in a copy of the state. */
  carryOn(pieces: AsyncIterable<Piece>, spec: ModelSpec, decoders: Decoders, log: Log): AsyncIterable<Piece>;
}

export interface LiveShardAccess {
  shards: Pick<ShardClient, 'call'>[];
  /** Returns the shards that cannot be asked. It throws a Refusal if answers may not do without them. */
  missing(): number[];
}

/** With `isForFiles`, only `carryOn` is used, so nothing is loaded in advance. */
export type SupplyOrigin = LiveShardAccess | (Pick<Model, 'sections'> & { isForFiles?: boolean });

/** The hook of an extension that scoring calls. */
export interface SupplierExtension extends Component {
  readonly kind: 'extension';
  openSupplier?(origin: SupplyOrigin): Promise<ColumnSupplier>;
}

export function openSupplier(origin: SupplyOrigin): Promise<ColumnSupplier> {
  for (const extension of componentsOf<SupplierExtension>('extension'))
    if (extension.openSupplier) return extension.openSupplier(origin);
  throw new TypeError('No extension supplies columns');
}

declare module '../records/stream/source.js' {
  interface Source {
    /** Set if the records carry supplied columns. It reads the state that the source adds to. */
    readonly supplier?: ColumnSupplier;
    /** A solver has no shards to keep that state, so it saves and restores the state with these two. */
    sections?(): Model['sections'];
    restoreSections?(sections: Model['sections']): Promise<void>;
  }
}
