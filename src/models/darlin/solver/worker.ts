import { messageOf } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import { shardOf } from '../../../records/features/hash.js';
import { fingerprintOf, NameList } from '../../../records/features/names.js';
import { type Decoders, Parser, type Records } from '../../../records/parser.js';
import type { ModelSpec } from '../../../records/spec.js';
import type { RecordCounts } from '../../../training/monitoring/totals.js';
import type { ReadCounts } from '../../../training/solvers/data-set.js';
import { Namer } from '../../../training/workers/namer.js';
import { readCache, writeCache } from './cache.js';
import { Descent, type DescentResult } from './descent.js';
import type { DataSize } from './memory-estimator.js';
import { type PreparedData, preprocess, pushCounts } from './preprocess.js';
import { RowStore } from './row-store.js';
import type { PassReport } from './schedule.js';
import type { DarlinSettings } from './settings.js';
import type { ShardSession } from './shard-session.js';

/**
 * Naming parses records again and is slow, so a worker stops after about this many features. The commonest keys come
 * early.
 */
const NAMED_ENTRIES = 2_000_000;

export interface DarlinTask {
  spec: ModelSpec;
  settings: DarlinSettings;
  /** The most keys that this worker names. */
  maxNames: number;
  cachePath: string | undefined;
}

/** One of DARLIN's workers. It holds its part of the rows from reading until the last pass. */
export class DarlinWorker {
  private readonly parser: Parser;
  private namer: Namer | undefined;
  private store = new RowStore();
  private names: Uint8Array[] = [];
  private namedEntries = 0;
  private prepared: PreparedData | undefined;
  private lastRead: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly session: ShardSession,
    private readonly task: DarlinTask,
    private readonly decoders: Decoders,
    private readonly log: Log,
  ) {
    this.parser = new Parser(task.spec, 'learn', decoders);
  }

  /** The tail filter depends on every worker's rows, so either all workers use their caches or none does. */
  async loadCache(): Promise<RecordCounts | undefined> {
    const { cachePath } = this.task;
    const cached = await (cachePath ? readCache(cachePath) : undefined)?.catch((error: unknown) =>
      this.log.warn(`The cache is unreadable, so the data is read again: ${messageOf(error)}`),
    );
    const whoHasCache = await this.session.exchange(Boolean(cached));
    if (whoHasCache.includes(false) || !cached) return undefined;
    this.names = [cached.names];
    this.prepared = { ...cached, blockStates: await pushCounts(this.session, cached.matrix.columns, 0) };
    return cached.counts;
  }

  /** Batches are parsed in the order of the calls, so that a run can be repeated exactly. */
  read(records: Records, isKept: boolean): Promise<ReadCounts & { size: DataSize }> {
    const read = this.lastRead.then(() => this.decoders.prepare?.(records)).then(() => this.parse(records, isKept));
    this.lastRead = read;
    return read;
  }

  async prepare(counts: RecordCounts): Promise<void> {
    const { cachePath, settings } = this.task;
    this.prepared = await preprocess(this.session, this.store, settings);
    this.store = new RowStore();
    if (!cachePath) return;
    await writeCache(cachePath, { ...this.prepared, counts, names: Buffer.concat(this.names) }).catch(
      (error: unknown) => this.log.warn(`The data was not cached: ${messageOf(error)}`),
    );
  }

  async solve(savedPasses: number, report: (pass: PassReport) => void): Promise<DescentResult & { examples: number }> {
    const { session } = this;
    const prepared = this.prepared as PreparedData;
    const passes = Math.max(...(await session.exchange(savedPasses)));
    const result = await new Descent(session, prepared, this.task.settings).run(passes, report);
    const list = new NameList(Buffer.concat(this.names));
    const wanted = new Set<number>();
    for (const [block, { state }] of list.count > 0 ? prepared.blockStates.entries() : []) {
      const { keys } = prepared.matrix.columns[block];
      for (let at = 0; at < state.weights.length; at++)
        if (state.weights[at] !== 0) wanted.add(fingerprintOf(keys[2 * at], keys[2 * at + 1]));
    }
    const isFor = (shard: number, at: number): boolean =>
      shardOf(list.keys[2 * at], session.shards.length) === shard &&
      wanted.has(fingerprintOf(list.keys[2 * at], list.keys[2 * at + 1]));
    await session.callAll((shard) => ({ names: list.filter((at) => isFor(shard, at)) }));
    return { ...result, examples: prepared.plan.examples };
  }

  private parse(records: Records, isKept: boolean): ReadCounts & { size: DataSize } {
    const { parser, store, task } = this;
    const { rows } = parser.encoder;
    const reading: ReadCounts = { examples: 0, positives: 0, unlabelled: 0, filtered: 0, rejected: [] };
    for (let first = 0; first < records.count; ) {
      const { next, rejected, filtered } = parser.parse(records, first);
      const known = store.size;
      const entries = store.entries;
      store.add(rows, isKept);
      const named = Math.min(store.size, task.maxNames);
      if (isKept && named > known && this.namedEntries < NAMED_ENTRIES) {
        this.namer ??= new Namer(task.spec, this.decoders);
        this.names.push(...this.namer.name(records, rows, [store.keys.slice(2 * known, 2 * named)], named - known));
        this.namedEntries += Math.min(1, (named - known) / rows.count) * (store.entries - entries);
      }
      for (let row = 0; row < rows.count; row++) {
        if (Number.isNaN(rows.labels[row])) reading.unlabelled++;
        else reading.examples++;
        if (rows.labels[row] === 1) reading.positives++;
      }
      reading.filtered += filtered.length;
      reading.rejected = reading.rejected.concat(rejected);
      first = next;
    }
    return {
      ...reading,
      laterColumns: parser.encoder.laterColumns.save(),
      size: { rows: store.rows, entries: store.entries, valuedEntries: store.valuedEntries, keys: store.size },
    };
  }
}
