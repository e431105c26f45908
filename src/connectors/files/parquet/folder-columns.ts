import { unescape as decodePercents } from 'node:querystring';

/** Hive, Spark and pyarrow write the first for a null, and DuckDB has written the second. */
const NULLS = ['__HIVE_DEFAULT_PARTITION__', 'NULL'];
/** A number as a program writes it. Codes such as 007 and 4.10 are left as text. */
const NUMBER = /^-?(0|[1-9]\d*)(\.(0|\d*[1-9]))?$/;

function asJson(value: string): string {
  if (NULLS.includes(value)) return 'null';
  return NUMBER.test(value) || value === 'true' || value === 'false' ? value : JSON.stringify(value);
}

/**
 * Returns the columns that a file's folders name, as in `day=2024-03-01/`, with their values as JSON. If two folders
 * name one column, the inner one decides.
 */
export function folderColumns(absolutePath: string): Map<string, string> {
  const columns = new Map<string, string>();
  for (const folder of absolutePath.split('/').slice(0, -1)) {
    const equals = folder.indexOf('=');
    if (equals > 0)
      columns.set(decodePercents(folder.slice(0, equals)), asJson(decodePercents(folder.slice(equals + 1))));
  }
  return columns;
}
