import type { Component } from '../../base/components.js';
import { componentsOf } from '../../base/components.js';

/** A number that a solver reports: its metric, its label for people, and the metric's help. */
export interface FigureDefinition {
  metric: string;
  label: string;
  help: string;
}

export interface ReportingModelType extends Component {
  readonly kind: 'model';
  readonly figures?: Record<string, FigureDefinition>;
}

/** A solver's latest figures. Each solver adds its own to this type by module augmentation. */
export interface SolverFigures {
  keys?: number;
  nonzero?: number;
}

export function figureDefinitions(): [key: keyof SolverFigures, definition: FigureDefinition][] {
  const all = componentsOf<ReportingModelType>('model').flatMap(({ figures = {} }) => Object.entries(figures));
  return all as [keyof SolverFigures, FigureDefinition][];
}

/** The counts and the window of a solver that refits a stream. */
export interface RefitView {
  readonly fits: number;
  readonly failures: number;
  readonly windowExamples: number;
  readonly windowBytes: number;
  /** The duration of the last successful fit. */
  readonly seconds: number | undefined;
}

/** Returns each figure's label and value, formatted for people. */
export function describeSolver(figures: SolverFigures = {}): [name: string, text: string][] {
  return figureDefinitions().flatMap(([key, { label: name }]): [string, string][] => {
    const value = figures[key];
    if (value === undefined) return [];
    const isTiny = value !== 0 && Math.abs(value) < 0.001;
    return [[name, isTiny ? value.toExponential(1) : value.toLocaleString('en', { maximumFractionDigits: 4 })]];
  });
}

export const formatSolver = (figures: SolverFigures): string =>
  describeSolver(figures)
    .map((pair) => pair.join(' '))
    .join(', ');
