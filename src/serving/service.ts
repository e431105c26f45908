import type { Log } from '../base/log.js';
import { sleep } from '../base/waiting.js';
import type { InputConfig } from '../records/settings.js';
import type { Layout } from '../records/spec.js';
import { type Choice, type Chooser, checkChoiceOptions, makeChoice, rankedBy, type ScoringDetails } from './chooser.js';
import { InstanceReader, type PreparedInstance, type Query, recordsOf } from './instances.js';
import type { Explanation, ModelSource, Prediction, Predictor, Scores } from './predictor.js';
import { RawRecordDecoder } from './raw-records.js';
import { lateRefusal, noSuchModel, Refusal } from './refusal.js';
import { RequestWatches } from './request-watches.js';
import type { ServingConfig } from './settings.js';
import { UnknownFieldLog } from './unknown-fields.js';

export const MAX_EXPLAINED = 100;
/** A request holds a concurrency slot while its body arrives, so its arrival may take no longer than this. */
export const ARRIVAL_MS = 10_000;
/** With its context written out for each candidate, a request may be this many times the largest body. */
const MAX_EXPANSION = 8;
/** No further request joins a round that has this many bytes, so that a small one does not wait for many large ones. */
const ROUND_BYTES = 256 << 10;

interface Results {
  predict: Prediction;
  explain: Explanation;
}
export type ScoringMethod = keyof Results;

/** The result, or the Refusal, for each record of a query. */
export interface Scored<Result> extends ScoringDetails {
  model: string;
  version: string;
  results: (Result | Refusal)[];
  ids: (string | undefined)[];
  missingShards: number[];
  /** The fields that the model does not know, by record. */
  unknownFields: Map<number, string[]>;
}

export interface Answer<Result> extends Omit<Scored<Result>, 'results' | keyof ScoringDetails>, Partial<Choice> {
  /** In a cold start, each prediction is null. */
  results: Result[];
}

export interface Caller {
  /** On `performance.now()`'s clock. */
  deadline: number;
  /** Whether the caller has disconnected or cancelled. */
  hasLeft?(): boolean;
}

interface QueuedRequest extends Caller {
  method: ScoringMethod;
  query: Query;
  resolve(scored: Scored<unknown>): void;
  reject(error: unknown): void;
}

/** One record of a round, with the place where its result belongs. */
interface RoundEntry {
  instance: PreparedInstance;
  query: Query;
  index: number;
  scored: Scored<unknown>;
}

export type ServiceLimits = Pick<ServingConfig, 'maxInstances' | 'maxBodyBytes' | 'maxConcurrent'>;

const expandedSize = ({ records, context }: Query): number =>
  records.reduce((sum, { length }) => sum + length + (context?.length ?? 0), 0);

/** Extracts the column at fault, with which the parser starts its message if there is one. */
function fieldOf(message: string): string | undefined {
  const quoted = /^(?:column )?("(?:[^"\\]|\\.)*")/.exec(message)?.[1];
  return quoted && JSON.parse(quoted);
}

/**
 * Applies the limits and deadlines of requests, and scores them in rounds. Requests that arrive during one
 * round are scored together in the next, so under load each request costs fewer round trips to the shards.
 */
export class PredictionService {
  /** Requests that have been admitted and not yet answered. */
  inFlight = 0;
  readonly watches = new RequestWatches();
  private readonly waiting = new Set<QueuedRequest>();
  private isWorking = false;
  private isDraining = false;
  private readonly readers = new WeakMap<Predictor['spec'], InstanceReader>();
  private readonly raw: RawRecordDecoder;
  private readonly unknownLog: UnknownFieldLog;

  /** `input` says how raw records are decoded. */
  constructor(
    readonly models: ModelSource,
    readonly limits: ServiceLimits,
    log: Log,
    input?: InputConfig,
    readonly chooser?: Chooser,
  ) {
    this.raw = new RawRecordDecoder(input, log);
    this.unknownLog = new UnknownFieldLog(log);
  }

  get isReady(): boolean {
    return !this.isDraining && (this.current() !== undefined || this.isColdStart);
  }

  /** Whether there is no model yet, so that choices are made without one. */
  private get isColdStart(): boolean {
    return this.chooser !== undefined && this.current() === undefined && this.chooser.isColdStart(this.models);
  }

  current(): Predictor | undefined {
    try {
      return this.models.current();
    } catch {
      return undefined;
    }
  }

  /** Takes a concurrency slot for a request, before its body is read. Returns the function that releases the slot. */
  admit(): () => void {
    const { maxConcurrent } = this.limits;
    if (this.isDraining) throw new Refusal('unavailable', 'This server is stopping. Try another.');
    if (this.inFlight >= maxConcurrent)
      throw new Refusal('overloaded', `${maxConcurrent} requests are under way. Try again, or add servers.`);
    this.inFlight++;
    return () => {
      this.inFlight--;
    };
  }

  /** Stops admitting requests, and waits at most this many milliseconds for the requests under way. */
  async drain(timeout: number): Promise<void> {
    this.isDraining = true;
    const deadline = performance.now() + timeout;
    while (this.inFlight > 0 && performance.now() < deadline) await sleep(10);
  }

  /** Returns a result for every record, or throws a Refusal that names the first bad record. */
  async answer<Name extends ScoringMethod>(method: Name, query: Query, caller: Caller): Promise<Answer<Results[Name]>> {
    const { maxInstances, maxBodyBytes } = this.limits;
    const limit = method === 'explain' ? Math.min(MAX_EXPLAINED, maxInstances) : maxInstances;
    const remedy = limit === maxInstances ? 'Send fewer, or raise serving.maxInstances' : 'Send fewer';
    if (query.records.length > limit)
      throw new Refusal('too_large', `${query.noun}: there are more than ${limit}. ${remedy}.`, undefined, query.noun);
    if (expandedSize(query) > MAX_EXPANSION * maxBodyBytes) {
      const problem = `with the context in each they have more than ${MAX_EXPANSION * maxBodyBytes} bytes`;
      throw new Refusal('too_large', `${query.noun}: ${problem}. Send fewer, or raise serving.maxBodyBytes.`);
    }
    checkChoiceOptions(query);
    const isDecision = query.noun === 'candidates' && method === 'predict';
    if (isDecision && this.isColdStart) return this.answerWithoutModel(query, caller) as Answer<Results[Name]>;
    const { spec } = this.models.current(query.model);
    const decoded = this.raw.mayApply(query, spec) ? await this.raw.decode(query, spec, caller.deadline) : query;
    const scored = await this.score(method, decoded, caller);
    for (const result of scored.results) if (result instanceof Refusal) throw result;
    const choice = isDecision ? makeChoice(this.chooser, decoded, rankedBy(scored), caller) : undefined;
    return Object.assign(scored, choice) as Answer<Results[Name]>;
  }

  private answerWithoutModel(query: Query, caller: Caller): Answer<unknown> {
    return {
      ...makeChoice(this.chooser, query, undefined, caller),
      model: (this.chooser as Chooser).name,
      version: '0',
      results: query.records.map(() => null),
      ids: [],
      missingShards: [],
      unknownFields: new Map(),
    };
  }

  /** Like `answer`, but without limits or decoding, and a rejected record does not fail the others. */
  score<Name extends ScoringMethod>(method: Name, query: Query, caller: Caller): Promise<Scored<Results[Name]>> {
    let timer: NodeJS.Timeout | undefined;
    return new Promise<Scored<Results[Name]>>((resolve, reject) => {
      const job = {
        deadline: caller.deadline,
        hasLeft: caller.hasLeft,
        method,
        query,
        resolve,
        reject,
      } as QueuedRequest;
      const expire = (): void => {
        this.waiting.delete(job);
        reject(lateRefusal());
      };
      if (Number.isFinite(job.deadline))
        timer = setTimeout(expire, Math.max(0, Math.ceil(job.deadline - performance.now())));
      this.waiting.add(job);
      this.schedule();
    }).finally(() => clearTimeout(timer));
  }

  private schedule(): void {
    if (this.isWorking || this.waiting.size === 0) return;
    this.isWorking = true;
    setImmediate(async () => {
      const jobs = this.takeJobs();
      try {
        if (jobs.length > 0) await this.scoreRound(jobs);
      } catch (error) {
        for (const job of jobs) job.reject(error);
      }
      this.isWorking = false;
      this.schedule();
    });
  }

  /** Dequeues the requests for the next round, which all have the same model and method. */
  private takeJobs(): QueuedRequest[] {
    const jobs: QueuedRequest[] = [];
    let bytes = 0;
    for (const job of this.waiting) {
      if (jobs.length > 0 && job.query.model !== jobs[0].query.model) continue;
      bytes += expandedSize(job.query);
      if (jobs.length > 0 && (bytes > ROUND_BYTES || job.method !== jobs[0].method)) break;
      this.waiting.delete(job);
      if (job.deadline <= performance.now() || job.hasLeft?.()) job.reject(lateRefusal());
      else jobs.push(job);
    }
    return jobs;
  }

  private async scoreRound(jobs: QueuedRequest[]): Promise<void> {
    const wanted = jobs[0].query.model;
    const predictor = this.models.current(wanted);
    if (wanted !== undefined && wanted !== predictor.name) throw noSuchModel(wanted, [predictor.name]);
    const reader = this.readers.get(predictor.spec) ?? new InstanceReader(predictor.spec);
    this.readers.set(predictor.spec, reader);
    const { name: model, version } = predictor;
    const missingShards: number[] = [];
    // The parser reads one layout at a time.
    const groups = new Map<Layout, RoundEntry[]>();
    const answers = jobs.map(
      (): Scored<unknown> => ({
        model,
        version,
        predictor,
        results: [],
        ids: [],
        supplied: [],
        uncertainties: [],
        missingShards,
        unknownFields: new Map(),
      }),
    );
    for (const [jobIndex, { query }] of jobs.entries()) {
      const scored = answers[jobIndex];
      for (const [index, instance] of reader.read(query).entries()) {
        scored.results.push(instance instanceof Refusal ? instance : undefined);
        if (instance instanceof Refusal) continue;
        if (!groups.has(instance.layout)) groups.set(instance.layout, []);
        groups.get(instance.layout)?.push({ instance, query, index, scored });
      }
    }
    const deadline = Math.max(...jobs.map((job) => job.deadline));
    const wantsUncertainties =
      this.chooser?.wantsUncertainties && jobs.some(({ query }) => query.noun === 'candidates');
    for (const group of groups.values()) {
      const records = recordsOf(group.map(({ instance }) => instance));
      const scores: Scores<unknown> = await predictor[jobs[0].method](records, deadline, wantsUncertainties);
      distributeScores(scores, group);
      missingShards.push(...scores.missingShards.filter((shard) => !missingShards.includes(shard)));
      this.unknownLog.note(scores);
      if (jobs[0].method === 'predict') this.watches.observe(predictor.spec, records, scores, group);
    }
    for (const [jobIndex, job] of jobs.entries()) job.resolve(answers[jobIndex]);
  }
}

/** Copies each record's result, or its Refusal, into the answer of the request that the record came from. */
function distributeScores(scores: Scores<unknown>, entries: RoundEntry[]): void {
  const problems = new Map(scores.rejected.map(({ record, message }) => [record, message]));
  const { suppliedOf, uncertainties } = scores;
  for (const [record, { query, index, scored }] of entries.entries()) {
    const problem = problems.get(record) ?? 'it holds no record';
    scored.ids[index] = scores.ids.get(record);
    if (uncertainties) scored.uncertainties[index] = uncertainties[record];
    if (suppliedOf) scored.supplied[index] = () => suppliedOf(record);
    const unknown = scores.unknownFields.get(record);
    if (unknown) scored.unknownFields.set(index, unknown);
    scored.results[index] =
      scores.results[record] ??
      new Refusal('invalid', `${placeOf(query, index)}: ${problem}.`, index, unknown?.[0] ?? fieldOf(problem));
  }
}

function placeOf({ noun, context }: Query, index: number): string {
  return context ? `${noun}[${index}] with the context` : `${noun}[${index}]`;
}
