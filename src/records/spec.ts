import type { Format, Limits } from './settings.js';

export type Loss = 'logistic' | 'squared' | 'hinge' | 'squaredHinge' | 'softmax';
export type ColumnKind = 'category' | 'number' | 'text' | 'time' | 'ignored';

/** How the records of one file or topic are laid out. */
export interface Layout {
  format: Format | 'module';
  /** Under a schema registry each record names its own format. These are the ones that the first records named. */
  registered?: string[];
  /** The rest applies to delimited text. */
  delimiter?: string;
  columns?: string[];
  /** Set where numbers are not plain: the decimal mark, the other mark being for thousands. */
  decimal?: '.' | ',';
}

export interface Scaling {
  center: number;
  scale: number;
}

/** What the first records showed of a column. */
export interface InferredColumn {
  name: string;
  /** Absent where they held no value for it. */
  kind?: ColumnKind;
  scaling?: Scaling;
  /** Whole numbers that repeat may be codes as well as amounts, so each also gets a weight of its own. */
  exact?: boolean;
  dayFirst?: boolean;
}

/** The user's choices about columns, with positions already turned into names. */
export interface Declarations {
  label?: string;
  /** What the label was called before it was renamed. Older records still have it there, and it is never a feature. */
  formerLabels?: string[];
  positive?: string[];
  negative?: string[];
  weight?: string;
  id?: string;
  ignore: string[];
  categorical: string[];
  numeric: string[];
  text: string[];
  time: string[];
  crosses: string[][];
  missing?: string[];
  dayFirst?: boolean;
}

/**
 * All that is needed to turn a record into a row and a score into a prediction. It is inferred once, agreed through
 * the shards, and stored in checkpoints and model files, so its fields are part of those formats.
 */
export interface ModelSpec {
  encoding: number;
  /** Absent in models from before a registry's Protobuf maps were read by key. Those go on reading them as lists. */
  decoding?: 2;
  /** The name of a model type. Each type declares the further fields that it stores here, by module augmentation. */
  type: string;
  loss: Loss;
  /** Under softmax. While they are absent, a reader of labels collects them. */
  classes?: string[];
  rank?: number;
  /** The hashes of the fields that the model tells apart. All other fields count as one more. */
  fields?: number[];
  /** Of starting values. */
  seed?: number;
  /** A tree model whose leaves are features of this one. */
  leaves?: ModelSpec;
  bias: boolean;
  normalize: boolean;
  /** Regression labels are learned as (label - center) / scale. */
  target: Scaling;
  /** The mean squared length of a normalised row, which sets the default learning rate. */
  rowNorm: number;
  /** Of the data that the model started on. */
  layout: Layout;
  /** Of its Kafka records, which have no header to tell it. */
  feed?: Layout;
  columns: InferredColumn[];
  /** Columns that were learned although the first records lacked them. They tell which fields of a request are known. */
  laterColumns?: string[];
  /** Where a module decodes records that are JSON objects: their top-level keys, which tell a raw request from a decoded one. */
  rawFields?: string[];
  declared: Declarations;
  limits: Limits;
}

export const isSparseFormat = (format: Layout['format']): boolean =>
  format === 'vw' || format === 'libsvm' || format === 'libffm';

export const isDelimitedFormat = (format: Layout['format']): boolean =>
  format === 'csv' || format === 'criteo' || format === 'ratings';
