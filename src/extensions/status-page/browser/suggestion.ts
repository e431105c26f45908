import { printable } from '../../../base/printable.js';
import type { ModelReport } from '../report.js';

const COLUMNS_SUGGESTED = 50;

/** Returns a sample record for the form. Each column gets its strongest value, if the feature names reveal one. */
export function suggestion({ format, columns }: ModelReport, names: string[]): string {
  const strongestIn = (column: string): string | undefined =>
    column
      ? names.find((name) => name.startsWith(`${column}=`))?.slice(column.length + 1)
      : names.find((name) => !name.includes('='));
  const chosen = columns.slice(0, COLUMNS_SUGGESTED).map((column) => ({ ...column, value: strongestIn(column.name) }));
  const known = chosen.filter(({ value }) => value !== undefined);
  if (format === 'vw') return known.map(({ name, value }) => `|${name} ${value}`).join(' ');
  if (format === 'libffm') return known.map(({ name, value }) => `${name}:${value}:1`).join(' ');
  if (format === 'libsvm')
    return names
      .filter((name) => /^\d+$/.test(name))
      .slice(0, 5)
      .map((name) => `${name}:1`)
      .join(' ');
  const members = chosen.map(({ name, role, center, value }) => {
    let usual: string | number | undefined = value;
    if (role === 'number') usual = Number(center.toPrecision(3));
    if (role === 'time') usual = new Date().toISOString();
    return `${JSON.stringify(name)}: ${JSON.stringify(usual ?? null)}`;
  });
  return printable(`{${members.join(', ')}}`);
}
