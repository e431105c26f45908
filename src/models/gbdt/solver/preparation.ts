import { crc32 } from 'node:zlib';
import { failure, usageError } from '../../../base/errors.js';
import { bytesOf } from '../../../base/vectors.js';
import { inClassOrder } from '../../../records/features/labels.js';
import type { ModelSpec } from '../../../records/spec.js';
import { allGather, type Peers } from '../../../runtime/peers/peers.js';
import type { DataSet } from '../../../training/solvers/data-set.js';
import type { SolverJob } from '../../../training/solvers/solver.js';
import type { TrainingProblem } from './booster.js';
import type { KeyStats } from './chunk-reader.js';
import { bytesIn, type RowChunk, rowsIn } from './chunks.js';
import { type KeyDictionary, minCategoryRows } from './feature-plan.js';
import { type LabelSummary, objectiveOf, zeroShareOf } from './objective.js';
import { chooseParallelism } from './parallelism.js';
import { allGatherCloned } from './relay.js';
import { treeSettingsOf } from './settings.js';
import { partOf } from './shared-arrays.js';
import type { TreeThreads } from './tree-threads.js';

/** Accounts for sketches and exchange buffers, and is large enough that the allocator maps fresh pages for it. */
const MIN_GC_PRESSURE = 40 << 20;

/** Data-parallel peers with identical rows would count them twice. Both arguments are indexed by peer. */
function assertDistinctRows(summaries: LabelSummary[], readerStats: KeyStats[][]): void {
  const fingerprints = summaries.flatMap(({ rows, checksum, valuesChecksum }, peer) => {
    // A sum does not depend on which of the peer's readers saw each key.
    let keySum = 0;
    for (const { keys, counts } of readerStats[peer])
      for (let at = 0; at < counts.length; at++) keySum = (keySum + Math.imul(keys[2 * at + 1], counts[at])) | 0;
    return rows > 0 ? [String([rows, checksum, valuesChecksum, keySum])] : [];
  });
  if (new Set(fingerprints).size < fingerprints.length)
    throw usageError(
      'Two peers hold the same rows, which would count twice. Give each its own, or set model.parallel to feature.',
    );
}

export interface PreparedData {
  spec: ModelSpec;
  problem: TrainingProblem;
  dictionary: KeyDictionary;
  /** Each reader's keys, indexed by that reader's key numbers. */
  keys: Int32Array[];
  /** Identifies all the data that the trees are fitted to. */
  identities: (string | undefined)[];
  /**
   * V8 ignores shared memory when it decides to collect garbage, so a service would keep the rows of one fit after
   * another. This buffer makes V8 count their size. It is never touched, so it takes no physical memory.
   */
  gcPressure: ArrayBuffer;
}

/** Returns the first peer's spec, which every peer then parses with, extended to the classes of all peers. */
function commonSpec(specs: ModelSpec[]): ModelSpec {
  const [first] = specs;
  const isAgreed = specs.every(({ classes }) => String(classes) === String(first.classes));
  return isAgreed ? first : { ...first, classes: inClassOrder(specs.flatMap(({ classes = [] }) => classes)) };
}

/** Returns the training rows and the validation rows, both in input order, and the bytes that they take. */
async function readAll(
  job: SolverJob,
  threads: TreeThreads,
  spec: ModelSpec,
): Promise<[RowChunk[], RowChunk[], number]> {
  let bytes = 0;
  const read = async (data: DataSet | undefined, isTraining: boolean): Promise<RowChunk[]> => {
    const batches: RowChunk[][] = [];
    await data?.feed(spec, threads.workers.length, async (batch, sequence) => {
      const { layout, count, starts, ends, labels, labelValues, labelWeights } = batch;
      const records = { layout, bytes: batch.bytes, count, starts, ends, labels, labelValues, labelWeights };
      const { chunks, reading } = await threads.workers[sequence % threads.workers.length].call('read', {
        records,
        isTraining,
      });
      batches[sequence] = chunks;
      for (const chunk of chunks) bytes += bytesIn(chunk);
      if (bytes <= job.memoryLimit) return reading;
      const limit = Math.round(job.memoryLimit / 2 ** 20);
      throw failure(
        `The data takes more than the ${limit} MB that this process may use. Raise memory.max, or divide the files among peers.`,
      );
    });
    return batches.flat();
  };
  return [await read(job.data, true), await read(job.validation, false), bytes];
}

/** Reads the data, plans the features and chooses their bins. Returns undefined if the job is stopped during reading. */
export async function prepare(job: SolverJob, threads: TreeThreads, peers: Peers): Promise<PreparedData | undefined> {
  const { config, workers } = job;
  const { parallel = 'auto', bias = true } = config.model;
  const settings = treeSettingsOf(config);
  const [first] = threads.workers;
  const peerInfos = await allGather(peers, { spec: job.spec, workers, wantsNames: job.wantsNames });
  const spec = commonSpec(peerInfos.map((peerInfo) => peerInfo.spec));
  // If a key is frequent enough for a split, at least one reader sees it `leastRows / readers` times.
  const readers = peerInfos.reduce((sum, peerInfo) => sum + peerInfo.workers, 0);
  const leastRows = Math.min(settings.minLeafRows, minCategoryRows(settings));
  const minRowsToName = peerInfos.some(({ wantsNames }) => wantsNames) ? Math.ceil(leastRows / readers) : Infinity;
  await threads.all((worker, index) =>
    worker.call('open', { spec, settings, index, minRowsToName, input: config.input }),
  );
  const [training, validation, bytes] = await readAll(job, threads, spec);
  if (job.stop.aborted) return undefined;

  // Feature-parallel processes each read all the data, so they need no statistics from their peers.
  const isDataParallel = peers.count > 1 && parallel !== 'feature';
  const fromAll = async <Value>(value: Value): Promise<Value[]> =>
    isDataParallel ? allGatherCloned(peers, value) : [value];
  const peerIndex = isDataParallel ? peers.index : 0;
  const summaries = await fromAll(await first.call('summarize', training));
  const objective = objectiveOf(spec.loss, summaries, bias);
  const rowsBefore = (end: number): number => summaries.slice(0, end).reduce((sum, { rows }) => sum + rows, 0);
  const allRows = rowsBefore(summaries.length);
  const firstRow = rowsBefore(peerIndex);
  const ownRows = rowsIn(training);

  const readerStats = await threads.all((worker) => worker.call('keyStats', undefined));
  const statsByPeer = await fromAll(readerStats);
  if (isDataParallel) assertDistinctRows(summaries, statsByPeer);
  const { plan, dictionary } = await first.call('plan', statsByPeer.flat());
  const firstReader = statsByPeer.slice(0, peerIndex).flat().length;
  plan.binCodes = plan.binCodes.slice(firstReader, firstReader + workers);
  const sketches = await threads.all((worker, index) =>
    worker.call('sketch', { plan, chunks: training, rows: partOf(ownRows, index, workers), firstRow }),
  );
  const bins = await first.call('cut', { plan, sketches: (await fromAll(sketches)).flat() });
  if (!isDataParallel) {
    const arrays = [plan.counts, dictionary.keys, bins.edges].map((array) => crc32(bytesOf(array)));
    const fingerprints = await allGather(
      peers,
      String([summaries[0].checksum, objective.base, rowsIn(validation), arrays]),
    );
    if (new Set(fingerprints).size > 1)
      throw usageError(
        'The peers hold different data. With model.parallel: feature each reads all of it, in the same order; with data each has its own rows.',
      );
  }
  const chosen = isDataParallel ? 'data' : chooseParallelism(bins, allRows, settings);
  const problem: TrainingProblem = {
    settings: treeSettingsOf(config, zeroShareOf(summaries)),
    objective,
    plan,
    bins,
    training,
    validation,
    allRows,
    firstRow,
    parallelism: parallel === 'auto' ? chosen : parallel,
    memoryLimit: (job.memoryLimit - bytes) / workers,
  };
  const identities = (await fromAll([job.data.identity, job.validation?.identity])).flat();
  const gcPressure = new ArrayBuffer(Math.min(2 ** 31, MIN_GC_PRESSURE + bytes));
  return { spec, problem, dictionary, identities, gcPressure, keys: readerStats.map(({ keys }) => keys) };
}
