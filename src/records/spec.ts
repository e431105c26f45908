import type { Format, Limits } from './settings.js';

/** A loss includes its parameter, so that the two are always stored, sent and compared together. */
export type Loss =
  ('logistic' | 'squared' | 'hinge' | 'squaredHinge' | 'softmax' | 'poisson') | `${'tweedie' | 'quantile'}(${number})`;
export type ColumnKind = 'category' | 'number' | 'text' | 'time' | 'ignored';

/** How the records of one file or topic are laid out. */
export interface Layout {
  format: Format | 'module';
  /** With a schema registry, each record's schema has its own format. These are the formats of the first records. */
  registered?: string[];
  /** Set if the records are text that the pipeline's schema or module must not decode, as a backfill's files may be. */
  isDecoded?: boolean;
  /** Set if the records are inside the entries of a decision log. `format` is then that of the records. */
  isDecisionLog?: boolean;
  /** This field and the following ones apply only to delimited text. */
  delimiter?: string;
  columns?: string[];
  /** The decimal mark, if numbers are localised. The other mark then separates thousands. */
  decimal?: '.' | ',';
  /** The supplied columns, in order, if each record ends with a trailer of their values. A spec never stores this. */
  supplied?: string[];
}

/** A column's name, and the expression that computes it. */
export type Derivation = [name: string, expression: string];

export interface SuppliedColumn {
  name: string;
  /** Two columns have the same values if this is the same. */
  definition?: string;
  /** With `any`, the kind is inferred from the values. */
  kind: 'number' | 'category' | 'any';
  /** An expression that reads the record's own columns that the value depends on. */
  key?: string;
}

/** Columns whose values a source or a predictor supplies beside each record. */
export interface Supplied {
  columns: SuppliedColumn[];
  /** Each expression that the supplier evaluates on a record, after the name of its setting. */
  reads?: [setting: string, expression: string][];
  /** These are evaluated after `input.derive`, and may read the supplied columns. */
  derive: Derivation[];
  /** The section of the settings that holds `derive`, for messages. */
  section?: string;
}

export interface Scaling {
  center: number;
  scale: number;
}

/** A model's margin is center + scale × its score. The other two fields scale the gradients under a log link. */
export interface Target extends Scaling {
  meanLabel?: number;
  /** The mean square of the labels over their mean, which zeros do not change. It is 1 for rare single events. */
  typicalLabel?: number;
}

/**
 * Which spellings of a column's categories are one value. With `digits`, leading zeros do not count. With `decimals`,
 * trailing zeros do not, even in 4.10. With `signs`, "-" is a value and is not missing. The rest are kinds of booleans.
 */
export type Spelling = 'digits' | 'decimals' | 'signs' | 'true/false' | 'yes/no' | 't/f' | 'y/n' | '1/0';

/** What was inferred about a column from the first records. */
export interface InferredColumn {
  name: string;
  /**
   * Set for a derived or supplied column. `definition` is a hash of how it was computed when it was inferred, and
   * `replaces` describes the records' own column of the same name.
   */
  computed?: { definition: string; replaces?: InferredColumn };
  /** Absent if the first records had no value in this column. */
  kind?: ColumnKind;
  scaling?: Scaling;
  /** Set if each whole number also gets a weight of its own, because repeated numbers may be codes. */
  exact?: boolean;
  dayFirst?: boolean;
  /** Set if the numbers are whole, so that each may be a code as well as a quantity. */
  whole?: boolean;
  /** Set if the numbers are known to be no codes. */
  isQuantity?: boolean;
  /** Set if the labels showed that each whole number has an effect of its own, unlike its neighbours'. */
  ownEffects?: boolean;
  /** Set if text among the whole numbers is a code too. */
  textCodes?: boolean;
  spelling?: Spelling;
  /** The decimal mark of numbers that are not written plainly, such as "1.234,50 €". */
  decimal?: '.' | ',';
  /** Set if the numbers had a percent sign. */
  percent?: boolean;
  /** What a time of only digits is. If this is absent, each value decides. */
  timeDigits?: 'epoch' | 'compact' | 'yymmddhh';
  /** For lists of numbers that have one length, the scaling of each position. A scale of 0 means none. */
  positions?: Scaling[];
  /** Absent if the first records had enough values in this column. */
  review?: ColumnReview;
}

/** How far the decision about a column has come, if the first records could not decide it. */
export interface ColumnReview {
  /** A waiting column gives no features yet. A provisional one does, and is inferred again from more values. */
  state: 'waiting' | 'provisional' | 'settled';
  /** The number of values that it was inferred from. */
  values: number;
  /** Whether its first value came after the first records. Only such a column is withheld for a leak. */
  isLate: boolean;
  /** Says how the column gives the label away, if it does. */
  leak?: string;
}

/** The user's choices about columns, with positions already turned into names. */
export interface Declarations {
  label?: string;
  /** Earlier names of the label column. Older records still use them, so they must never become features. */
  formerLabels?: string[];
  positive?: string[];
  negative?: string[];
  weight?: string;
  id?: string;
  /** The column of another model's scores. It is read beside the label, whatever its role. */
  baseline?: string;
  /** If present, every column that matches none of these is ignored. */
  only?: string[];
  ignore: string[];
  categorical: string[];
  numeric: string[];
  text: string[];
  time: string[];
  crosses: string[][];
  missing?: string[];
  dayFirst?: boolean;
  filter?: string;
  derive?: Derivation[];
  /** The inputs of a derived label that are known at prediction time. */
  knownBefore?: string[];
}

/**
 * Everything needed to turn a record into a row, and a score into a prediction. It is inferred once, and trainers agree
 * on it through the shards. Checkpoints and model files store it, so its field names are part of those formats.
 */
export interface ModelSpec {
  encoding: number;
  /** Set if a registry's Protobuf maps are read by key. Stored models without it read them as lists of entries. */
  decoding?: 2;
  /** The name of a model type. Each type declares the further fields that it stores here, by module augmentation. */
  type: string;
  loss: Loss;
  /** The classes of a softmax model. While they are absent, LabelReader collects them. */
  classes?: string[];
  rank?: number;
  /** The hashes of the fields that the model distinguishes. All other fields share one more slot. */
  fields?: number[];
  /** The seed for initial weights. */
  seed?: number;
  /** The spec of a fitted model whose leaves are features of this model. */
  leaves?: ModelSpec;
  bias: boolean;
  normalize: boolean;
  target: Target;
  /** The mean squared length of a normalised row, which sets the default learning rate. */
  rowNorm: number;
  /** The layout of the data that the model was first trained on. */
  layout: Layout;
  /** The layout of the model's Kafka records. It is stored because they have no header. */
  feed?: Layout;
  columns: InferredColumn[];
  /** Columns that first appeared after inference. With `columns`, they tell which fields of a request are known. */
  laterColumns?: string[];
  /** The top-level keys of JSON records before the user's module decodes them. They identify an undecoded request. */
  rawFields?: string[];
  declared: Declarations;
  supplied?: Supplied;
  limits: Limits;
}

export const isSparseFormat = (format: Layout['format']): boolean =>
  format === 'vw' || format === 'libsvm' || format === 'libffm';

export const isDelimitedFormat = (format: Layout['format']): boolean =>
  format === 'csv' || format === 'criteo' || format === 'ratings';
