import type { Bytes } from '../../base/bytes.js';
import { foldName } from '../features/column-names.js';
import { declaredRole, MAX_CACHED_COLUMNS, type ValueObserver } from '../features/columns.js';
import { MissingValues } from '../features/missing.js';
import type { ColumnKind, Declarations, InferredColumn } from '../spec.js';
import { type CellType, CellValues } from './cells.js';
import type { Compiled } from './compiled.js';
import { type ExpressionSpec, rawColumnsOf } from './definitions.js';
import { JsonValues } from './json-values.js';
import { WHOLE_RECORD } from './syntax.js';
import { fieldOf, type Value } from './value.js';

/** A raw column that an expression reads. */
export class Input implements ValueObserver {
  /** The value in the current record. */
  value: Value = null;

  constructor(
    /** The folded name. */
    readonly name: string,
    private readonly cells: CellValues,
  ) {}

  observe(bytes: Bytes, start: number, end: number, number: number): void {
    this.value = this.cells.read(bytes, start, end, number);
  }
}

/** An input that lies at `path` within a JSON list or object. An empty path means the list or the object itself. */
interface NestedInput {
  input: Input;
  path: string[];
}

/** A column has a kind for expressions even if it is ignored, or is the label, the weight or the id. */
function cellTypeOf(name: string, declared: Declarations, inferred: InferredColumn | undefined): CellType {
  const { categorical, numeric, text, time, dayFirst = inferred?.dayFirst } = declared;
  const chosen = declaredRole({ categorical, numeric, text, time, ignore: [], crosses: [] }, name);
  return {
    kind: (chosen as ColumnKind | undefined) ?? inferred?.kind,
    isDeclared: chosen !== undefined,
    dayFirst,
    inferred,
  };
}

/** The raw columns that a reader's expressions need, with their values in the current record. */
export class Inputs {
  /** The order of dates in text that no time column holds. */
  readonly dayFirst: boolean | undefined;
  private readonly all: Input[] = [];
  private readonly inferred: Map<string, InferredColumn>;
  private readonly missing: MissingValues;
  private readonly json: JsonValues;
  /** By the name of a list or an object, as records spell it. */
  private readonly nested = new Map<string, NestedInput[]>();
  private readsWholeRecord = false;

  constructor(private readonly spec: ExpressionSpec) {
    const columns = rawColumnsOf(spec);
    this.inferred = new Map(columns.map((column) => [foldName(column.name), column]));
    this.dayFirst = spec.declared.dayFirst ?? columns.find(({ dayFirst }) => dayFirst !== undefined)?.dayFirst;
    this.missing = new MissingValues(spec.declared.missing);
    this.json = new JsonValues(this.missing);
  }

  /** Returns the expression that reads a raw column. */
  add(name: string): Compiled {
    const type = cellTypeOf(name, this.spec.declared, this.inferred.get(foldName(name)));
    const known = this.named(name);
    const input = known ?? new Input(foldName(name), new CellValues(type, this.missing));
    if (!known) this.all.push(input);
    this.readsWholeRecord ||= name === WHOLE_RECORD;
    return { run: () => input.value, type: type.kind === 'number' ? 'number' : 'any' };
  }

  named(name: string): Input | undefined {
    const folded = foldName(name);
    return this.all.find((input) => input.name === folded);
  }

  clear(): void {
    for (const input of this.all) input.value = null;
  }

  /**
   * Replaces what the cells of a list or an object have given the inputs. Cells cannot show which items belong
   * together, nor that a list has one item or none.
   */
  takeNested(name: string, bytes: Bytes, start: number, isList: boolean): void {
    // Every record passes here, and only `freshet features` reads one whole.
    if (name === '' && !this.readsWholeRecord) return;
    let value: Value | undefined;
    for (const { input, path } of this.nested.get(name) ?? this.findNested(name)) {
      if (path.length > 0 && !isList) continue;
      value ??= this.json.read(bytes, start);
      input.value = path.reduce(fieldOf, value);
    }
  }

  /** Whether `takeNested` does anything for the lists, or the objects, of this name. */
  readsNested(name: string, isList: boolean): boolean {
    if (name === '' && !this.readsWholeRecord) return false;
    return this.findNested(name).some(({ path }) => isList || path.length === 0);
  }

  private findNested(name: string): NestedInput[] {
    const prefix = `${foldName(name)}.`;
    const found = this.all
      .filter((input) => `${input.name}.`.startsWith(prefix))
      .map((input) => ({ input, path: input.name.split('.').slice(prefix.split('.').length - 1) }));
    if (this.nested.size >= MAX_CACHED_COLUMNS) this.nested.clear();
    this.nested.set(name, found);
    return found;
  }
}
