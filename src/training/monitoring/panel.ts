import type { Component } from '../../base/components.js';
import { traitsOf } from '../../records/loss-table.js';
import type { Loss, ModelSpec } from '../../records/spec.js';

/* What components add to the status page. It is plain data, which the page formats and shows only as text. */

/** A number for the browser to format, since only the browser knows the reader's time zone. */
export interface Quantity {
  /** `duration` takes seconds. `age` and `time` take epoch milliseconds. */
  format: 'count' | 'compact' | 'precise' | 'percent' | 'duration' | 'age' | 'time';
  /** An absent value shows as a dash. */
  value: number | undefined;
  /** What is counted, in the singular. */
  noun?: string;
}

/** The items of a list are joined without spaces. */
export type PanelText = string | Quantity | PanelText[];

export interface PanelTile {
  /** Decides whether the tile stands with the figures of the source or with those of the model. */
  about: 'source' | 'model';
  label: string;
  figure: PanelText;
  note: PanelText;
}

/** A table. That of a `Panel` needs an operator's attention, so the page shows it above the tiles. */
export interface PanelCard {
  /** The id of its HTML element. */
  id: string;
  title: string;
  note: PanelText;
  /** The first column names the rows, and the others hold numbers. */
  headings: string[];
  rows: PanelText[][];
  conclusion: PanelText;
}

export interface Panel {
  tiles: PanelTile[];
  card?: PanelCard;
}

/** The hook of a model type that the status page calls. */
export interface DisplayedModelType extends Component {
  readonly kind: 'model';
  /** Returns features as `column=value` for a sample record, if the model's strongest features are whole columns. */
  sampleFeatures?(spec: ModelSpec): string[];
}

export function lossName(loss: Loss | undefined): string {
  return traitsOf(loss ?? 'logistic').title;
}
