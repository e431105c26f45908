import { Rejection } from '../rejection.js';
import { compileExpression } from './compile.js';
import type { Compiled, Scope } from './compiled.js';
import type { Definition, Definitions, ExpressionSpec } from './definitions.js';
import { beginEvaluation } from './evaluation.js';
import { Inputs } from './inputs.js';
import { asBoolean, type Value } from './value.js';

/** Holds one computed value of the current record. */
export class Slot {
  value: Value = null;
  /** Set if the value could not be computed. The record is rejected only if something then needs the value. */
  failure: Rejection | undefined = undefined;

  read(): Value {
    if (this.failure) throw this.failure;
    return this.value;
  }
}

interface Step {
  setting: string;
  run(): Value;
  slot: Slot;
}

/** A Rejection whose message already names the expression that failed. */
class ExpressionFailure extends Rejection {}

function runSteps(steps: Step[]): void {
  for (const { setting, run, slot } of steps) {
    try {
      slot.value = run();
      slot.failure = undefined;
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      slot.failure =
        error instanceof ExpressionFailure
          ? error
          : new ExpressionFailure(error.reason, `${setting}: ${error.message}`);
    }
  }
}

/** What a reader wants to know about each record. Nothing else is evaluated. */
export interface Wanted {
  filter: string | undefined;
  columns: Definition[];
  expressions: string[];
  /** Where the user wrote the filter, for messages. */
  section: string;
}

/** The compiled expressions of one reader. The reader fills the inputs, and then calls `filter` and `compute`. */
export class Program {
  readonly inputs: Inputs;
  /** The slots of the wanted expressions. */
  readonly results: Slot[];
  private readonly computed = new Map<Definition, Slot>();
  private readonly types = new Map<Definition, Compiled['type']>();
  private readonly filterSteps: Step[] = [];
  private readonly otherSteps: Step[] = [];
  private readonly filterResult: Slot | undefined;

  constructor(
    spec: ExpressionSpec,
    private readonly definitions: Definitions,
    { filter, columns, expressions, section }: Wanted,
  ) {
    this.inputs = new Inputs(spec);
    const filterSetting = `${section}.filter`;
    const forFilter = definitions.dependenciesOf(filter, filterSetting, definitions.seenByFilter).computed;
    const others = [...columns, ...expressions.map((expression) => definitions.dependenciesOf(expression, expression))];
    const needed = new Set([...forFilter, ...columns, ...others.flatMap(({ computed }) => [...computed])]);
    for (const definition of definitions.all.filter((one) => needed.has(one)))
      this.define(definition, forFilter.has(definition) ? this.filterSteps : this.otherSteps);
    this.filterResult = filter === undefined ? undefined : this.addFilter(filter, filterSetting);
    this.results = expressions.map((expression) => {
      const slot = new Slot();
      const { run } = compileExpression(expression, expression, this.scopeOf(definitions.all.length));
      this.otherSteps.push({ setting: expression, run, slot });
      return slot;
    });
  }

  /** Returns undefined for a column that nothing needs. */
  slotOf(definition: Definition): Slot | undefined {
    return this.computed.get(definition);
  }

  /** Starts a record, in which every input is missing so far. */
  begin(): void {
    this.inputs.clear();
    beginEvaluation(this.inputs.dayFirst);
  }

  /** Returns whether the record passes the filter, or null if the filter's result is missing. */
  filter(): boolean | null {
    if (!this.filterResult) return true;
    runSteps(this.filterSteps);
    return this.filterResult.read() as boolean | null;
  }

  compute(): void {
    runSteps(this.otherSteps);
  }

  private define(definition: Definition, steps: Step[]): void {
    const { expression, setting, position, kind } = definition;
    const slot = new Slot();
    const compiled =
      expression === undefined ? undefined : compileExpression(expression, setting, this.scopeOf(position));
    if (compiled) steps.push({ setting, run: compiled.run, slot });
    this.computed.set(definition, slot);
    this.types.set(definition, compiled?.type ?? (kind === 'number' ? 'number' : 'any'));
  }

  private addFilter(filter: string, setting: string): Slot {
    const slot = new Slot();
    const condition = compileExpression(filter, setting, this.scopeOf(this.definitions.seenByFilter), true);
    const run = (): Value => {
      const value = condition.run();
      return value === null ? null : asBoolean(value);
    };
    this.filterSteps.push({ setting, run, slot });
    return slot;
  }

  private scopeOf(visible: number): Scope {
    return {
      column: (name) => {
        const definition = this.definitions.named(name, visible);
        if (!definition) return this.inputs.add(name);
        const slot = this.computed.get(definition) as Slot;
        return { run: () => slot.read(), type: this.types.get(definition) as Compiled['type'] };
      },
    };
  }
}
