import { quote } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import { isWithheld, roleOf, waitingColumn } from '../../records/features/columns.js';
import { type InferredColumn, isSparseFormat, type ModelSpec } from '../../records/spec.js';

/* Tells users about the columns that are not learned, and about each decision. */

const MAX_DESCRIBED = 5;
const MAX_LOGGED = 40;
const LEAK_REMEDY =
  'If it is known only after the outcome, list it in input.ignore. If it is known at prediction time, name it in ' +
  'input.numeric, input.categorical, input.text or input.time. Then restart the trainers.';

export interface WithheldColumns {
  leaking: { column: string; reason: string }[];
  /** The columns that have had values, but too few for a decision. */
  waiting: string[];
}

const leaksIn = ({ columns, declared }: ModelSpec): InferredColumn[] =>
  columns.filter((column) => column.review?.leak !== undefined && isWithheld(declared, column));

/** A leak is reported until the settings of every model either ignore it or name it. */
export function withheldIn(specs: ModelSpec[], waiting: string[]): WithheldColumns {
  const leaks = new Map(specs.flatMap(leaksIn).map(({ name, review }) => [name, review?.leak as string]));
  return {
    leaking: [...leaks].map(([column, reason]) => ({ column, reason })),
    waiting: waiting.filter((name) => specs.some(({ declared }) => isWithheld(declared, waitingColumn(name)))),
  };
}

export const describeLeak = ({ column, reason }: WithheldColumns['leaking'][number]): string =>
  `Column ${quote(column)} gives the label away, and is not learned: ${reason}.`;

export function leakProblems(withheld: WithheldColumns | undefined): Problem[] {
  const { leaking = [] } = withheld ?? {};
  if (leaking.length === 0) return [];
  const sentences = leaking.slice(0, MAX_DESCRIBED).map(describeLeak);
  if (leaking.length > MAX_DESCRIBED) sentences.push(`So do ${leaking.length - MAX_DESCRIBED} more columns.`);
  return [{ code: 'column_leaks', severity: 'warning', cause: sentences.join(' '), remedy: LEAK_REMEDY }];
}

export function warnOfWaiting({ waiting }: WithheldColumns, log: Log): void {
  if (waiting.length === 0) return;
  const columns = waiting.slice(0, MAX_DESCRIBED).map(quote).join(', ');
  const remedy = 'To learn a column from its first value, declare its kind.';
  log.warn(`Some columns were not learned, since they had too few examples to rule out a leak. ${remedy}`, {
    count: waiting.length,
    columns,
  });
}

/** Logs each leak once, and each change in how a column is read. */
export class DecisionLog {
  private readonly leaks = new Set<string>();
  private roles = new Map<string, string>();
  private logged = 0;

  constructor(private readonly log: Log) {}

  /** Takes the columns as they are, and logs only their leaks. */
  begin(specs: ModelSpec[]): void {
    const [{ columns, declared }] = specs;
    this.roles = new Map(columns.map((column) => [column.name, roleOf(declared, column)]));
    for (const leak of withheldIn(specs, []).leaking) {
      if (this.leaks.has(leak.column) || this.leaks.size >= MAX_LOGGED) continue;
      this.leaks.add(leak.column);
      this.log.warn(`${describeLeak(leak)} ${LEAK_REMEDY}`);
    }
  }

  update(specs: ModelSpec[]): void {
    const [{ columns, layout }] = specs;
    const before = this.roles;
    this.begin(specs);
    for (const { name, review } of columns) {
      const role = this.roles.get(name);
      if (role === before.get(name) || role === 'ignored' || this.logged++ >= MAX_LOGGED) continue;
      const kind = role === 'auto' ? 'by value' : role;
      const fields = { kind: isSparseFormat(layout.format) ? 'namespace' : kind, values: review?.values };
      this.log.info(`Column ${quote(name)} is learned`, fields);
    }
  }
}
