import { crc32 } from 'node:zlib';
import { failure, usageError } from '../../../base/errors.js';
import { bytesOf } from '../../../base/vectors.js';
import { inClassOrder } from '../../../records/features/labels.js';
import type { ModelSpec } from '../../../records/spec.js';
import { allGather, type Peers } from '../../../runtime/peers/peers.js';
import type { DataSet } from '../../../training/solvers/data-set.js';
import type { SolverJob } from '../../../training/solvers/solver.js';
import type { Problem } from './booster.js';
import { bytesIn, type Chunk, rowsIn } from './chunks.js';
import type { Crew } from './crew.js';
import { chooseParallelism } from './division.js';
import { type LabelSummary, objectiveOf } from './objective.js';
import { type Glossary, leastCategoryRows } from './plan.js';
import type { Census } from './reader.js';
import { gatherCopies } from './relay.js';
import { treeSettingsOf } from './settings.js';
import { partOf } from './shared-arrays.js';

/** For sketches and mailboxes, and large enough that the allocator maps it afresh. */
const LEAST_BALLAST = 40 << 20;

/** Peers that divide the rows among them would count any that they share twice. Both lists are by peer. */
function refuseSameRows(summaries: LabelSummary[], censuses: Census[][]): void {
  const marks = summaries.flatMap(({ rows, checksum, valuesChecksum }, peer) => {
    // A sum does not depend on which of a peer's readers met a key.
    let keySum = 0;
    for (const { keys, counts } of censuses[peer])
      for (let at = 0; at < counts.length; at++) keySum = (keySum + Math.imul(keys[2 * at + 1], counts[at])) | 0;
    return rows > 0 ? [String([rows, checksum, valuesChecksum, keySum])] : [];
  });
  if (new Set(marks).size < marks.length)
    throw usageError(
      'Two peers hold the same rows, which would count twice. Give each its own, or set model.parallel to feature.',
    );
}

export interface Prepared {
  spec: ModelSpec;
  problem: Problem;
  glossary: Glossary;
  /** Those of each reader, by its own numbers. */
  keys: Int32Array[];
  /** Of all the data that the trees are fitted to. */
  identities: (string | undefined)[];
  /**
   * V8 does not count shared memory when it decides to collect, so a service would keep the rows of fit after fit. This
   * stands for them in that count, and takes no pages, since it is never touched.
   */
  ballast: ArrayBuffer;
}

/** All processes read as the first does, and know the classes of all. */
function commonSpec(specs: ModelSpec[]): ModelSpec {
  const [first] = specs;
  const isAgreed = specs.every(({ classes }) => String(classes) === String(first.classes));
  return isAgreed ? first : { ...first, classes: inClassOrder(specs.flatMap(({ classes = [] }) => classes)) };
}

/** The training rows and the validation rows in the order of their data, and the bytes that they take. */
async function readAll(job: SolverJob, crew: Crew, spec: ModelSpec): Promise<[Chunk[], Chunk[], number]> {
  let bytes = 0;
  const read = async (data: DataSet | undefined, isLearned: boolean): Promise<Chunk[]> => {
    const batches: Chunk[][] = [];
    await data?.feed(spec, crew.hands.length, async ({ layout, bytes: text, count, starts, ends }, sequence) => {
      const records = { layout, bytes: text, count, starts, ends };
      const { chunks, reading } = await crew.hands[sequence % crew.hands.length].call('read', { records, isLearned });
      batches[sequence] = chunks;
      for (const chunk of chunks) bytes += bytesIn(chunk);
      if (bytes <= job.memoryLimit) return reading;
      throw failure(
        `The data takes more than the ${Math.round(job.memoryLimit / 2 ** 20)} MB that this process may use. Raise memory.max, or divide the files among peers.`,
      );
    });
    return batches.flat();
  };
  return [await read(job.data, true), await read(job.validation, false), bytes];
}

/** From records to bins. It gives undefined if it was stopped while it read. */
export async function prepare(job: SolverJob, crew: Crew, peers: Peers): Promise<Prepared | undefined> {
  const { config, workers } = job;
  const { parallel = 'auto', bias = true } = config.model;
  const settings = treeSettingsOf(config);
  const [first] = crew.hands;
  const notes = await allGather(peers, { spec: job.spec, workers, wantsNames: job.wantsNames });
  const spec = commonSpec(notes.map((note) => note.spec));
  // A key that is common enough for a split is at least this common for one of the readers.
  const readers = notes.reduce((sum, note) => sum + note.workers, 0);
  const leastRows = Math.min(settings.minLeafRows, leastCategoryRows(settings));
  const nameAt = notes.some(({ wantsNames }) => wantsNames) ? Math.ceil(leastRows / readers) : Infinity;
  await crew.all((hand, index) => hand.call('open', { spec, settings, index, nameAt, input: config.input }));
  const [training, validation, bytes] = await readAll(job, crew, spec);
  if (job.stop.aborted) return undefined;

  // Processes that own features each read all of the data, and need nothing of the others' reading.
  const sharesRows = peers.count > 1 && parallel !== 'feature';
  const fromAll = async <Value>(value: Value): Promise<Value[]> => (sharesRows ? gatherCopies(peers, value) : [value]);
  const place = sharesRows ? peers.index : 0;
  const summaries = await fromAll(await first.call('summarize', training));
  const objective = objectiveOf(spec.loss, summaries, bias);
  const rowsBefore = (end: number): number => summaries.slice(0, end).reduce((sum, { rows }) => sum + rows, 0);
  const allRows = rowsBefore(summaries.length);
  const firstRow = rowsBefore(place);
  const ownRows = rowsIn(training);

  const censuses = await crew.all((hand) => hand.call('census', undefined));
  const allCensuses = await fromAll(censuses);
  if (sharesRows) refuseSameRows(summaries, allCensuses);
  const { plan, glossary } = await first.call('plan', allCensuses.flat());
  const firstReader = allCensuses.slice(0, place).flat().length;
  plan.routes = plan.routes.slice(firstReader, firstReader + workers);
  const sketches = await crew.all((hand, index) =>
    hand.call('sketch', { plan, chunks: training, rows: partOf(ownRows, index, workers), firstRow }),
  );
  const bins = await first.call('cut', { plan, sketches: (await fromAll(sketches)).flat() });
  if (!sharesRows) {
    const arrays = [plan.counts, glossary.keys, bins.edges].map((array) => crc32(bytesOf(array)));
    const marks = await allGather(peers, String([summaries[0].checksum, objective.base, rowsIn(validation), arrays]));
    if (new Set(marks).size > 1)
      throw usageError(
        'The peers hold different data. With model.parallel: feature each reads all of it, in the same order; with data each has its own rows.',
      );
  }
  const chosen = sharesRows ? 'data' : chooseParallelism(bins, allRows, settings);
  const problem: Problem = {
    settings,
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
  const ballast = new ArrayBuffer(Math.min(2 ** 31, LEAST_BALLAST + bytes));
  return { spec, problem, glossary, identities, ballast, keys: censuses.map(({ keys }) => keys) };
}
