import type { Observable } from 'rxjs';

/* The library's public types. They import nothing of ours, so that their declarations ship alone. */

/**
 * A record as in training: an object, text (a line of the model's format, or JSON), or the bytes of a Kafka value.
 * Give an id beyond 2^53 as a BigInt or as a string.
 */
export type Instance = string | object;

/** A probability, or a value. */
export type Prediction = number;

/** What a softmax model predicts instead. Give it as the type argument of `loadModel` or `createPipeline`. */
export type ClassProbabilities = Record<string, number>;

export interface Explanation<Result = Prediction> {
  prediction: Result;
  /** Under softmax, the likeliest class, which the rest is about. */
  class?: string;
  /** The baseline plus all contributions: a logit, or the value itself. */
  margin: number;
  baseline: number;
  /** The largest first. */
  contributions: { feature: string; value: number; weight: number; contribution: number }[];
}

/** What a call rejects with when it gets no answer. */
export interface PredictionError extends Error {
  code: 'invalid' | 'too_large' | 'overloaded' | 'unavailable' | 'deadline';
  /** The index of the record at fault. */
  instance?: number;
  field?: string;
}

export type Id = string | number | bigint;

export interface ListOptions {
  /** 10 by default, and at most 1000. */
  count?: number;
  exclude?: readonly Id[];
  /** Leaves out items with fewer ratings. */
  minRatings?: number;
}

/** The best first. `known` says whether the model has seen the user or the item that was asked about. */
export interface ItemList<Figure extends string> {
  known: boolean;
  items: ({ item: string } & Record<Figure, number>)[];
}

export interface PredictOptions {
  /** Names a pipeline's challenger, in place of its champion. */
  model?: string;
  /** Whether `input.module` is to decode the objects and the text, where their looks would not tell. */
  form?: 'raw' | 'decoded';
}

/** One result for each instance, in order. */
export type Answers<Result> = Result[] & {
  /** Fields of the instances that the model does not know, and that add nothing to the scores. */
  readonly unknownFields: string[];
};

export interface Predicting<Result = Prediction> {
  /** The fields of `context` are added to each instance that lacks them. One with no known field rejects the call. */
  predict(instances: readonly Instance[], context?: Instance, options?: PredictOptions): Promise<Answers<Result>>;
  /** Each feature's contribution, for up to 100 instances. */
  explain(
    instances: readonly Instance[],
    context?: Instance,
    options?: PredictOptions,
  ): Promise<Answers<Explanation<Result>>>;
  /** Of a ratings model: a user's top items, without those that the user has rated unless `includeRated` is set. */
  recommend(user: Id, options?: ListOptions & { includeRated?: boolean }): Promise<ItemList<'prediction'>>;
  /** Of a ratings model: the items whose factors are most like this one's, by their cosine. */
  similar(item: Id, options?: ListOptions): Promise<ItemList<'similarity'>>;
}

export interface Model<Result = Prediction> extends Predicting<Result> {
  readonly name: string;
  readonly version: string;
  /** Time since the file in use was written. */
  readonly ageSeconds: number;
  /** Stops watching the file. */
  close(): Promise<void>;
}

export interface Logger {
  info(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

export interface ModelOptions {
  /** Milliseconds between checks for a new file. By default it is loaded once. */
  reloadEvery?: number;
  /** The code of a model of your own. */
  module?: string;
  /** How raw records are decoded, as under `input` in a pipeline: `module`, or `schema` and `registry`. */
  input?: Record<string, unknown>;
  log?: Logger;
}

/** Each item is one record. Bytes go through `input.schema` or `input.module`, where there is one. */
export type RecordStream =
  Iterable<Instance | Uint8Array> | AsyncIterable<Instance | Uint8Array> | Observable<Instance | Uint8Array>;

/** A source that can go back, so that each record counts once across restarts. */
export interface ReplayableSource {
  /** The state keeps its position under this name. */
  name: string;
  /** The records from number `offset` on, counted from 0, and the same ones each time. */
  read(offset: number, signal: AbortSignal): RecordStream;
}

export interface PipelineOptions {
  /** Takes the place of the settings' own source. */
  source?: RecordStream | ReplayableSource;
  log?: Logger;
}

/** A figure that is undefined, such as the AUC of one class, is absent. */
export interface Figures {
  examples: number;
  auc?: number;
  logloss?: number;
  rmse?: number;
  accuracy?: number;
}

export type PipelineEvent =
  /** The settings name an address, and these are the ones that were bound. */
  | { type: 'listening'; http?: string; admin?: string; grpc?: string }
  /** A batch is in the shards. `examples` counts this run so far. */
  | { type: 'learned'; examples: number; rolling?: Figures }
  | { type: 'rejected'; place: string; reason: string; message: string; record: Uint8Array }
  /** Learning waits for a shard or a broker, or can go on. */
  | { type: 'health'; isHealthy: boolean }
  /** With `guard`: beside that of a constant, the mean loss has risen by this much in the last `examples`. */
  | { type: 'drift'; rise: number; examples: number }
  /** With a bound in `guard`: predictions now come from the last good snapshot, or from the live model again. */
  | { type: 'held' | 'released'; reason: string };

export interface Summary {
  examples: number;
  rejected: number;
  keys?: number;
  progressive?: Figures;
  test?: Figures;
  /** Where there are challengers. A difference is a model's mean loss less the champion's, with its interval. */
  champion?: string;
  models?: {
    name: string;
    progressive?: Figures;
    test?: Figures;
    difference?: { mean?: number; low?: number; high?: number };
  }[];
}

export interface Pipeline<Result = Prediction> extends Predicting<Result> {
  /** Subscribe before `run`. It completes when the run has ended, and fails with it. */
  readonly events: Observable<PipelineEvent>;
  /** Learns until the source ends or `stop` is called. `out` and `test` are as on the command line. */
  run(options?: { out?: string; test?: string[] }): Promise<Summary>;
  /** Asks for a clean stop, after which `run` resolves. */
  stop(): void;
}
