export type TextColumn<Row> = [heading: string, cell: (row: Row) => string | undefined];

/** Returns the lines of an aligned table. Columns in which no row has a value are left out. */
export function textTable<Row>(all: TextColumn<Row>[], rows: Row[]): string[] {
  const columns = all
    .map(([heading, cell]) => [heading, ...rows.map((row) => cell(row) ?? '')])
    .filter((cells) => cells.slice(1).some(Boolean));
  const widths = columns.map((cells) => Math.max(...cells.map(({ length }) => length)));
  return columns[0].map((_, line) =>
    columns
      .map((cells, column) => cells[line].padEnd(widths[column]))
      .join('  ')
      .trimEnd(),
  );
}
