import { type Component, componentsOf } from '../base/components.js';
import type { Problem } from '../base/health.js';
import type { Log } from '../base/log.js';
import type { DefineMetric } from '../base/metrics.js';
import type { SuppliedRecords } from './column-supplier.js';
import type { Query } from './instances.js';
import type { ModelSource, Predictor } from './predictor.js';
import { lateRefusal, Refusal } from './refusal.js';
import type { ServerConfig } from './settings.js';

/* A request with candidates is a decision. Without a chooser, the choice is the candidate with the highest prediction. */

const MAX_ID_BYTES = 256;

export interface Choice {
  /** The request's id. A chooser makes one up for a request that has none. */
  id?: string;
  /** The indices of the candidates: the choice, and then the others by their predictions. */
  ranking: number[];
  /** The chance that the choice had. Absent if there are no candidates. */
  probability?: number;
}

/** What scoring a query gives a chooser, besides the results. The lists are by record. */
export interface ScoringDetails {
  predictor: Pick<Predictor, 'name' | 'version' | 'examples' | 'spec'>;
  /** The approximate variance of each score. It is empty unless the chooser wants it, and the model has it. */
  uncertainties: number[];
  /** Functions that return the supplied columns. It is empty if the model has none. */
  supplied: (() => ReturnType<SuppliedRecords['valuesOf']>)[];
}

/** What a model has said about the candidates of one request. */
export interface RankedCandidates extends Omit<ScoringDetails, 'supplied'> {
  predictions: number[];
  /** The highest prediction first. */
  ranking: number[];
  suppliedOf?: SuppliedRecords['valuesOf'];
}

export interface Chooser {
  /** The model's name in the answers of a cold start. */
  readonly name: string;
  readonly wantsUncertainties: boolean;
  /** Call it only while no model answers. It says whether that is because none has been learned yet. */
  isColdStart(models: ModelSource): boolean;
  /** The query has at least one candidate. `ranked` is absent in a cold start. */
  choose(query: Query, ranked: RankedCandidates | undefined): Choice;
  problems(): Problem[];
  defineMetrics(define: DefineMetric): void;
  close(): Promise<void>;
}

/** The hook of an extension that makes the choices. */
export interface ChoosingExtension extends Component {
  readonly kind: 'extension';
  /** Returns undefined if the settings ask for none. */
  openChooser?(config: ServerConfig, log: Log): Promise<Chooser | undefined>;
}

export async function openChooser(config: ServerConfig, log: Log): Promise<Chooser | undefined> {
  return componentsOf<ChoosingExtension>('extension')
    .find((extension) => extension.openChooser)
    ?.openChooser?.(config, log);
}

/** Throws a Refusal unless the query's `id` and `top` are usable. */
export function checkChoiceOptions({ noun, id, top }: Query): void {
  const refuse = (field: string, problem: string): Refusal =>
    new Refusal('invalid', `${field}: ${problem}.`, undefined, field);
  if (noun !== 'candidates' && (id !== undefined || top !== undefined))
    throw refuse(id === undefined ? 'top' : 'id', 'it goes with candidates. Send those in place of instances');
  if (id !== undefined && (id.trim() === '' || Buffer.byteLength(id) > MAX_ID_BYTES))
    throw refuse('id', `expected text of 1 to ${MAX_ID_BYTES} bytes`);
  if (top !== undefined && !(Number.isInteger(top) && top >= 1)) throw refuse('top', 'expected a whole number from 1');
}

export function rankedBy(scored: ScoringDetails & { results: unknown[] }): RankedCandidates {
  const { predictor, results, supplied, uncertainties } = scored;
  if (typeof results[0] === 'object')
    throw new Refusal(
      'invalid',
      'candidates: a model of several classes has no one score to rank by. Send instances.',
      undefined,
      'candidates',
    );
  const predictions = results as number[];
  const ranking = [...predictions.keys()].sort((a, b) => predictions[b] - predictions[a]);
  const suppliedOf: RankedCandidates['suppliedOf'] = (candidate) => supplied[candidate]();
  return { predictor, predictions, ranking, uncertainties, suppliedOf: supplied.length > 0 ? suppliedOf : undefined };
}

/** `ranked` is absent in a cold start, which only a chooser can declare. */
export function makeChoice(
  chooser: Chooser | undefined,
  query: Query,
  ranked: RankedCandidates | undefined,
  caller: { hasLeft?(): boolean },
): Choice {
  const { id, top, records } = query;
  if (records.length === 0) return { id, ranking: [] };
  // A choice that no caller receives must not be logged, as it would be learned as one that earned nothing.
  if (chooser && caller.hasLeft?.()) throw lateRefusal();
  const choice = chooser?.choose(query, ranked) ?? { id, ranking: ranked?.ranking ?? [], probability: 1 };
  return top === undefined ? choice : { ...choice, ranking: choice.ranking.slice(0, top) };
}
