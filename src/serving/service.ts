import type { Log } from '../base/log.js';
import { sleep } from '../base/waiting.js';
import type { InputConfig } from '../records/settings.js';
import { type Instance, InstanceReader, type Query, recordsOf } from './instances.js';
import type { Explanation, ModelSource, Prediction, Predictor, Scores } from './predictor.js';
import { RawRecords } from './raw-records.js';
import { lateRefusal, noSuchModel, Refusal } from './refusal.js';
import type { ServingConfig } from './settings.js';
import { UnknownFieldLog } from './unknown-fields.js';

export const MAX_EXPLAINED = 100;
/** A request holds a place while it arrives, and so may not take longer than this to. */
export const ARRIVAL_MS = 10_000;
/** With its context written out for each candidate, a request may be this many times the largest body. */
const MAX_EXPANSION = 8;
/** No further request joins a round that has this many bytes, so that a small one does not wait for many large ones. */
const ROUND_BYTES = 256 << 10;

interface Results {
  predict: Prediction;
  explain: Explanation;
}
export type Method = keyof Results;

/** What came of each record of a query. */
export interface Scored<Result> {
  model: string;
  version: string;
  results: (Result | Refusal)[];
  ids: (string | undefined)[];
  missingShards: number[];
  /** By record, for those that have any: the fields that the model does not know. */
  unknownFields: Map<number, string[]>;
}

export interface Answer<Result> extends Omit<Scored<Result>, 'results'> {
  results: Result[];
  /** Of candidates: their indices, the highest prediction first. */
  ranking?: number[];
}

export interface Caller {
  /** On `performance.now()`'s clock. */
  deadline: number;
  hasLeft?(): boolean;
}

interface Job extends Caller {
  method: Method;
  query: Query;
  resolve(scored: Scored<unknown>): void;
  reject(error: unknown): void;
}

export type ServiceLimits = Pick<ServingConfig, 'maxInstances' | 'maxBodyBytes' | 'maxConcurrent'>;

const bytesOf = ({ records, context }: Query): number =>
  records.reduce((sum, { length }) => sum + length + (context?.length ?? 0), 0);

/** Readers start a message with the column at fault, where there is one. */
function fieldOf(message: string): string | undefined {
  const quoted = /^(?:column )?("(?:[^"\\]|\\.)*")/.exec(message)?.[1];
  return quoted && JSON.parse(quoted);
}

/**
 * What every transport calls. Requests that arrive while a round is under way are scored together in the next, so the
 * busier it is, the fewer trips to the shards each one costs.
 */
export class PredictionService {
  /** Requests that have been admitted and not yet answered. */
  inFlight = 0;
  private readonly waiting = new Set<Job>();
  private isWorking = false;
  private isDraining = false;
  private readonly readers = new WeakMap<Predictor['spec'], InstanceReader>();
  private readonly raw: RawRecords;
  private readonly unknownLog: UnknownFieldLog;

  /** `input` says how raw records are decoded. */
  constructor(
    readonly models: ModelSource,
    readonly limits: ServiceLimits,
    log: Log,
    input?: InputConfig,
  ) {
    this.raw = new RawRecords(input, log);
    this.unknownLog = new UnknownFieldLog(log);
  }

  get isReady(): boolean {
    return !this.isDraining && this.current() !== undefined;
  }

  current(): Predictor | undefined {
    try {
      return this.models.current();
    } catch {
      return undefined;
    }
  }

  /** Takes a place for a request, before its body is read. The result gives the place back. */
  admit(): () => void {
    const { maxConcurrent } = this.limits;
    if (this.isDraining) throw new Refusal('unavailable', 'This server is stopping. Try another.');
    if (this.inFlight >= maxConcurrent)
      throw new Refusal('overloaded', `${maxConcurrent} requests are under way. Try again, or add servers.`);
    this.inFlight++;
    return () => void this.inFlight--;
  }

  /** Admits no more, and waits at most this many milliseconds for the requests under way. */
  async drain(timeout: number): Promise<void> {
    this.isDraining = true;
    for (const end = performance.now() + timeout; this.inFlight > 0 && performance.now() < end; ) await sleep(10);
  }

  /** An answer for every record, or else a Refusal that names the first bad one. */
  async answer<Name extends Method>(method: Name, query: Query, caller: Caller): Promise<Answer<Results[Name]>> {
    const { maxInstances, maxBodyBytes } = this.limits;
    const most = method === 'explain' ? Math.min(MAX_EXPLAINED, maxInstances) : maxInstances;
    const remedy = most === maxInstances ? 'Send fewer, or raise serving.maxInstances' : 'Send fewer';
    if (query.records.length > most)
      throw new Refusal('too_large', `${query.noun}: there are more than ${most}. ${remedy}.`, undefined, query.noun);
    if (bytesOf(query) > MAX_EXPANSION * maxBodyBytes) {
      const problem = `with the context in each they have more than ${MAX_EXPANSION * maxBodyBytes} bytes`;
      throw new Refusal('too_large', `${query.noun}: ${problem}. Send fewer, or raise serving.maxBodyBytes.`);
    }
    const { spec } = this.models.current(query.model);
    const decoded = this.raw.mayApply(query, spec) ? await this.raw.decode(query, spec, caller.deadline) : query;
    const answer = (await this.score(method, decoded, caller)) as Answer<Results[Name]>;
    for (const result of answer.results) if (result instanceof Refusal) throw result;
    if (query.noun === 'candidates' && method === 'predict') {
      const predictions = answer.results as number[];
      if (typeof predictions[0] === 'object')
        throw new Refusal(
          'invalid',
          'candidates: a model of several classes has no one score to rank by. Send instances.',
          undefined,
          'candidates',
        );
      answer.ranking = [...predictions.keys()].sort((a, b) => predictions[b] - predictions[a]);
    }
    return answer;
  }

  /** Like `answer`, but without limits or decoding, and a record that its reader rejects spoils no other. */
  score<Name extends Method>(method: Name, query: Query, caller: Caller): Promise<Scored<Results[Name]>> {
    let timer: NodeJS.Timeout | undefined;
    return new Promise<Scored<Results[Name]>>((resolve, reject) => {
      const job = { deadline: caller.deadline, hasLeft: caller.hasLeft, method, query, resolve, reject } as Job;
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
        if (jobs.length > 0) await this.round(jobs);
      } catch (error) {
        for (const job of jobs) job.reject(error);
      }
      this.isWorking = false;
      this.schedule();
    });
  }

  private takeJobs(): Job[] {
    const jobs: Job[] = [];
    let bytes = 0;
    for (const job of this.waiting) {
      if (jobs.length > 0 && job.query.model !== jobs[0].query.model) continue;
      bytes += bytesOf(job.query);
      if (jobs.length > 0 && (bytes > ROUND_BYTES || job.method !== jobs[0].method)) break;
      this.waiting.delete(job);
      if (job.deadline <= performance.now() || job.hasLeft?.()) job.reject(lateRefusal());
      else jobs.push(job);
    }
    return jobs;
  }

  private async round(jobs: Job[]): Promise<void> {
    const wanted = jobs[0].query.model;
    const predictor = this.models.current(wanted);
    if (wanted !== undefined && wanted !== predictor.name) throw noSuchModel(wanted, [predictor.name]);
    const reader = this.readers.get(predictor.spec) ?? new InstanceReader(predictor.spec);
    this.readers.set(predictor.spec, reader);
    const { name: model, version } = predictor;
    const missingShards: number[] = [];
    const groups = new Map<object, { instance: Instance; scored: Scored<unknown>; job: Job; index: number }[]>();
    const answers = jobs.map(
      (): Scored<unknown> => ({ model, version, results: [], ids: [], missingShards, unknownFields: new Map() }),
    );
    for (const [at, job] of jobs.entries()) {
      for (const [index, instance] of reader.read(job.query).entries()) {
        answers[at].results.push(instance instanceof Refusal ? instance : undefined);
        if (instance instanceof Refusal) continue;
        if (!groups.has(instance.layout)) groups.set(instance.layout, []);
        groups.get(instance.layout)?.push({ instance, scored: answers[at], job, index });
      }
    }
    const deadline = Math.max(...jobs.map((job) => job.deadline));
    for (const group of groups.values()) {
      const records = recordsOf(group.map(({ instance }) => instance));
      const scores: Scores<unknown> = await predictor[jobs[0].method](records, deadline);
      const problems = new Map(scores.rejected.map(({ record, message }) => [record, message]));
      for (const [record, { scored, job, index }] of group.entries()) {
        const problem = problems.get(record) ?? 'it holds no record';
        scored.ids[index] = scores.ids.get(record);
        const unknown = scores.unknownFields.get(record);
        if (unknown) scored.unknownFields.set(index, unknown);
        scored.results[index] =
          scores.results[record] ??
          new Refusal('invalid', `${placeOf(job.query, index)}: ${problem}.`, index, unknown?.[0] ?? fieldOf(problem));
      }
      missingShards.push(...scores.missingShards.filter((shard) => !missingShards.includes(shard)));
      this.unknownLog.note(scores);
    }
    for (const [at, job] of jobs.entries()) job.resolve(answers[at]);
  }
}

const placeOf = ({ noun, context }: Query, index: number): string =>
  `${noun}[${index}]${context ? ' with the context' : ''}`;
