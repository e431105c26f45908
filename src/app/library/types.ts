import type { Observable } from 'rxjs';

/* The library's public types. This file imports nothing from Freshet, so that its declarations can ship alone. */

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
  /** Under softmax, the likeliest class, which the other fields explain. */
  class?: string;
  /** The baseline plus all contributions: a logit, the log of the value, or the value itself. */
  margin: number;
  baseline: number;
  /** The largest first. */
  contributions: { feature: string; value: number; weight: number; contribution: number }[];
  /** The value of each history feature, or null if it is missing. */
  history?: Record<string, number | string | null>;
}

/** The error with which a call rejects when it cannot be answered. */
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

/** `items` has the best first. `known` says whether the model has seen the user or the item that was asked about. */
export interface ItemList<Figure extends string> {
  known: boolean;
  items: ({ item: string } & Record<Figure, number>)[];
}

export interface PredictOptions {
  /** The name of the pipeline's model that should answer. The default is the champion. */
  model?: string;
  /** Whether objects and text are `raw`, for `input.module` to decode, or already `decoded`. Detected by default. */
  form?: 'raw' | 'decoded';
}

export interface ChooseOptions extends PredictOptions {
  /** Names the decision in the log. The same id draws the same choice from the same model. */
  id?: Id;
  /** How many candidates the ranking lists. The default is all. */
  top?: number;
}

export interface Decision {
  /** The indices of the candidates: the choice, and then the others, the highest prediction first. */
  ranking: number[];
  /** The chance that the choice had. It is 1 without `serving.explore`, and absent without candidates. */
  probability?: number;
  /** The given id. With `serving.explore` or `serving.log`, one is made up if none is given. */
  id?: string;
  /** In the order of the candidates. They are null for a choice that was made before any model. */
  predictions: (Prediction | null)[];
  model: string;
  version: string;
  unknownFields: string[];
}

/** One result for each instance, in order. */
export type Answers<Result> = Result[] & {
  /** Fields of the instances that the model does not know, and that add nothing to the scores. */
  readonly unknownFields: string[];
};

export interface Predicting<Result = Prediction> {
  /** The fields of `context` are added to each instance that lacks them. An instance with no known field fails the call. */
  predict(instances: readonly Instance[], context?: Instance, options?: PredictOptions): Promise<Answers<Result>>;
  /** Chooses one of the candidates, and explores and logs as the `serving` settings say. */
  choose(candidates: readonly Instance[], context?: Instance, options?: ChooseOptions): Promise<Decision>;
  /** Returns each feature's contribution, for up to 100 instances. */
  explain(
    instances: readonly Instance[],
    context?: Instance,
    options?: PredictOptions,
  ): Promise<Answers<Explanation<Result>>>;
  /** Returns a user's top items, from a ratings model. Items that the user has rated are left out unless `includeRated` is set. */
  recommend(user: Id, options?: ListOptions & { includeRated?: boolean }): Promise<ItemList<'prediction'>>;
  /** Returns the items whose factors have the highest cosine similarity to this item's, from a ratings model. */
  similar(item: Id, options?: ListOptions): Promise<ItemList<'similarity'>>;
}

export interface Model<Result = Prediction> extends Predicting<Result> {
  readonly name: string;
  readonly version: string;
  /** Time since the file in use was written. */
  readonly ageSeconds: number;
  /** Stops watching the file, and flushes the decision log. */
  close(): Promise<void>;
}

export interface Logger {
  info(message: string): void;
  warn(message: string): void;
  error(message: string): void;
}

export interface ModelOptions {
  /** Milliseconds between checks for a new file. By default the file is loaded once. */
  reloadEvery?: number;
  /** The path of the JavaScript module, for a model of your own. */
  module?: string;
  /** How raw records are decoded, as under `input` in a pipeline: `module`, or `schema` and `registry`. */
  input?: Record<string, unknown>;
  /** How `choose` explores and logs, as under `serving` in a pipeline. */
  serving?: { explore?: Record<string, unknown>; log?: Record<string, unknown> };
  log?: Logger;
}

/** Each item is one record. Bytes go through `input.schema` or `input.module`, where there is one. */
export type RecordStream =
  Iterable<Instance | Uint8Array> | AsyncIterable<Instance | Uint8Array> | Observable<Instance | Uint8Array>;

/** A source that can be read again from any offset, so that each record counts once across restarts. */
export interface ReplayableSource {
  /** The state stores the source's position under this name. */
  name: string;
  /** Returns the records from `offset` on, counting from 0. An offset must always mean the same record. */
  read(offset: number, signal: AbortSignal): RecordStream;
}

export interface PipelineOptions {
  /** Replaces the `source` section of the settings. */
  source?: RecordStream | ReplayableSource;
  log?: Logger;
}

/** Measures of quality. One that cannot be computed, such as the AUC when all labels are equal, is absent. */
export interface Figures {
  examples: number;
  positives?: number;
  auc?: number;
  averagePrecision?: number;
  /** One entry for each share of `evaluation.top`. */
  top?: { share: number; precision: number; recall: number; threshold: number }[];
  logloss?: number;
  rmse?: number;
  accuracy?: number;
  /** The sum of the predictions divided by the sum of the labels. */
  calibration?: number;
  /** The mean Poisson or Tweedie deviance. */
  deviance?: number;
  /** Under quantile loss: its mean, and the share of labels that are at most their prediction. */
  pinball?: number;
  coverage?: number;
}

export type PipelineEvent =
  /** The pipeline listens on these addresses. It does so only if the settings name one. */
  | { type: 'listening'; http?: string; admin?: string; grpc?: string }
  /** A batch has been learned. `examples` is the total for this run. */
  | { type: 'learned'; examples: number; rolling?: Figures }
  | { type: 'rejected'; place: string; reason: string; message: string; record: Uint8Array }
  /** Learning has begun to wait for a shard or a broker, or has resumed. */
  | { type: 'health'; isHealthy: boolean }
  /** With `guard`: the mean loss over the last `examples` rose by `rise`, relative to a constant baseline. */
  | { type: 'drift'; rise: number; examples: number }
  /** With a bound in `guard`: predictions now come from the last good snapshot, or from the live model again. */
  | { type: 'held' | 'released'; reason: string };

/** The figures that `evaluation.baseline` and `evaluation.by` ask for. */
export interface Breakdown {
  /** The baseline's figures, and the model's on the same examples. Each difference is the model's minus the baseline's. */
  baseline?: Figures & {
    column: string;
    missing: number;
    model: Figures;
    difference?: { mean?: number; low?: number; high?: number };
    aucDifference?: { mean?: number; low?: number; high?: number };
  };
  /** By column, and then by value. */
  segments?: Record<string, Record<string, Figures>>;
}

/** What a label join has done in this run, by result. */
export interface JoinCounts {
  examples: Record<'positive' | 'negative' | 'expired', number>;
  /** A trainer that shares the examples with others counts `elsewhere` in place of `unmatched`. */
  outcomes: Record<'matched' | 'early' | 'duplicate' | 'late' | 'unmatched' | 'heartbeat' | 'rejected', number> & {
    elsewhere?: number;
  };
  /** The examples of a topic that were released with an early label. */
  early?: number;
}

/** The state behind the `history` features. */
export interface HistoryStatistics {
  keys: number;
  bytes: number;
  /** The keys that were dropped at the memory limit. */
  evicted: number;
  /** The event time that the history has reached, in epoch milliseconds. */
  clock?: number;
  /** The events that were added, those that had been added before, and the added ones that came after all their windows. */
  added: number;
  replayed: number;
  tooLate: number;
}

export interface Summary extends Breakdown {
  examples: number;
  positives?: number;
  rejected: number;
  /** The rejected records by reason. This and the next two are absent if there were none. */
  rejectedBy?: Record<string, number>;
  unlabelled?: number;
  filtered?: number;
  /** Set if the run stopped before the end of a finite source. */
  stopped?: true;
  keys?: number;
  progressive?: Figures;
  test?: Figures & Breakdown & { rejected: number };
  /** Set if the pipeline has `outcomes`. */
  join?: JoinCounts;
  /** Set if the pipeline has `history`. */
  history?: HistoryStatistics;
  /** Set if there are challengers. `difference` is a model's mean loss minus the champion's, with its interval. */
  champion?: string;
  models?: {
    name: string;
    progressive?: Figures;
    test?: Figures;
    difference?: { mean?: number; low?: number; high?: number };
  }[];
}

export interface Pipeline<Result = Prediction> extends Predicting<Result> {
  /** Subscribe before calling `run`. The stream completes when the run ends, and fails if the run fails. */
  readonly events: Observable<PipelineEvent>;
  /** Learns until the source ends or `stop` is called. `out` and `test` are as on the command line. */
  run(options?: { out?: string; test?: string[] }): Promise<Summary>;
  /** Asks for a clean stop, after which `run` resolves. */
  stop(): void;
}
