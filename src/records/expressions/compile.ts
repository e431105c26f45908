import { compileBinary, compileLogic, compilePresence } from './binary.js';
import { compileCall } from './calls.js';
import { atStart, type Compiled, commonType, constant, operation, requireCondition, type Scope } from './compiled.js';
import { compileMacro, isMacro, type Variable } from './macros.js';
import { multiply } from './operators.js';
import { ExpressionError, type Node, parseExpression } from './syntax.js';
import { asBoolean, fieldOf, fromBigInt, keyText, type Present, spendOnItem, type Value } from './value.js';

/** Bounds the stack, both here and when the closures run. */
const MAX_DEPTH = 250;

/** The names that CEL's math extension has for `min` and `max`. */
const MATH_NAMES = new Map([
  ['least', 'min'],
  ['greatest', 'max'],
]);

const quotedText = (node: Node | undefined): string | undefined =>
  node?.op === 'value' && typeof node.args === 'string' ? node.args : undefined;

function compileLiteral(node: Node & { op: 'value' }): Compiled {
  const { args: literal } = node;
  if (literal === null) return constant(null, 'any');
  if (typeof literal === 'boolean') return constant(literal, 'boolean');
  if (typeof literal === 'number') return constant(literal, 'number');
  // Records are normalised in the same way.
  if (typeof literal === 'string') return constant(literal.normalize('NFC'), 'text');
  if (literal instanceof Uint8Array) throw new ExpressionError(node.start, 'bytes are not supported', 'Drop the b.');
  return constant(fromBigInt(typeof literal === 'bigint' ? literal : literal.value), 'number');
}

/**
 * Compiles CEL's syntax tree to closures. The library's own evaluator keeps whole and fractional numbers apart, fails
 * on a missing field, and needs each record as an object.
 */
class Compiler {
  private readonly variables = new Map<string, Variable>();
  private depth = 0;
  private nodes = 0;

  constructor(private readonly scope: Scope) {}

  readonly compile = (node: Node): Compiled => {
    if (++this.depth > MAX_DEPTH)
      throw new ExpressionError(node.start, 'the expression is nested too deeply', 'Use `in` for many alternatives.');
    this.nodes++;
    const column = this.columnNamedBy(node);
    const compiled = column === undefined ? this.compileOther(node) : { ...this.scope.column(column), column };
    this.depth--;
    return compiled;
  };

  /** Returns the dotted name that `user.os`, `user["os"]` or `column("user.os")` stands for. */
  private columnNamedBy(node: Node): string | undefined {
    if (node.op === 'id') return this.variables.has(node.args) ? undefined : node.args;
    if (node.op === 'call' && node.args[0] === 'column' && node.args[1].length === 1)
      return quotedText(node.args[1][0]);
    if (node.op !== '.' && node.op !== '[]') return undefined;
    const field = node.op === '.' ? node.args[1] : quotedText(node.args[1]);
    const object = field === undefined ? undefined : this.columnNamedBy(node.args[0]);
    return object === undefined ? undefined : `${object}.${field}`;
  }

  private compileOther(node: Node): Compiled {
    switch (node.op) {
      case 'value':
        return compileLiteral(node);
      case 'id': {
        const variable = this.variables.get(node.args) as Variable;
        return { run: () => variable.value, type: 'any' };
      }
      case '.':
      case '.?':
        return this.unary(node, this.compile(node.args[0]), 'any', (object) => fieldOf(object, node.args[1]));
      case '!_':
        return this.unary(node, this.condition(node.args), 'boolean', (value) => !asBoolean(value));
      case '-_':
        return this.unary(node, this.compile(node.args), 'number', (value) => multiply(value, -1));
      case '&&':
      case '||':
        return compileLogic(node, this.condition(node.args[0]), this.condition(node.args[1]), node.op === '||');
      case '?:':
        return this.choice(node, this.condition(node.args[0]), this.compile(node.args[1]), this.compile(node.args[2]));
      case 'list': {
        const items = node.args.map(this.compile);
        return operation(node, items, 'list', () => items.map(({ run }) => spendOnItem(run())));
      }
      case 'map':
        return this.map(node, node.args);
      case 'call':
        return this.call(node, ...node.args);
      case 'rcall':
        return this.method(node, ...node.args);
      default:
        return compileBinary(node, this.compile(node.args[0]), this.compile(node.args[1]), this.scope);
    }
  }

  condition(node: Node): Compiled {
    const compiled = this.compile(node);
    requireCondition(node, compiled);
    if (compiled.isConstant) atStart(node, () => asBoolean(compiled.run() ?? false));
    return compiled;
  }

  private unary(node: Node, operand: Compiled, type: Compiled['type'], apply: (value: Present) => Value): Compiled {
    const { run } = operand;
    return operation(node, [operand], type, () => {
      const value = run();
      return value === null ? null : apply(value);
    });
  }

  private choice(node: Node, condition: Compiled, ifTrue: Compiled, ifFalse: Compiled): Compiled {
    return operation(node, [condition, ifTrue, ifFalse], commonType([ifTrue, ifFalse]), () => {
      const value = condition.run();
      if (value === null) return null;
      return asBoolean(value) ? ifTrue.run() : ifFalse.run();
    });
  }

  private map(node: Node, entryNodes: [Node, Node][]): Compiled {
    const entries = entryNodes.map((entry) => entry.map(this.compile));
    const entryOf = ([key, value]: Compiled[]): [string, Value] => [
      keyText(spendOnItem(key.run())),
      spendOnItem(value.run()),
    ];
    return operation(node, entries.flat(), 'any', () => new Map(entries.map(entryOf)));
  }

  private call(node: Node, name: string, args: Node[]): Compiled {
    const misused = (form: string): Error => new ExpressionError(node.start, `${name} is written as ${form}`);
    if (name === 'column') throw misused('column("NAME")');
    if (isMacro(name)) throw misused(`list.${name}(item, expression)`);
    if (name === 'has') {
      if (args.length !== 1) throw misused('has(column)');
      return compilePresence(node, this.compile(args[0]), true, this.scope);
    }
    if (name !== 'coalesce') return compileCall(node, name, args, this.compile);
    if (args.length < 2) throw misused('coalesce(value, default)');
    return this.coalesce(node, args.map(this.compile));
  }

  private coalesce(node: Node, alternatives: Compiled[]): Compiled {
    for (const { column } of alternatives.slice(0, -1)) if (column !== undefined) this.scope.noteOptional?.(column);
    return operation(node, alternatives, commonType(alternatives), () => {
      for (const { run } of alternatives) {
        const value = run();
        if (value !== null) return value;
      }
      return null;
    });
  }

  private method(node: Node, name: string, receiver: Node, args: Node[]): Compiled {
    if (receiver.op === 'id' && receiver.args === 'math') return this.call(node, MATH_NAMES.get(name) ?? name, args);
    const [declaration, ...bodyNodes] = args;
    const fitsMacro = isMacro(name) && (bodyNodes.length === 1 || (name === 'map' && bodyNodes.length === 2));
    if (!fitsMacro || declaration.op !== 'id') return this.call(node, name, [receiver, ...args]);
    const list = this.compile(receiver);
    const variable: Variable = { value: null };
    const outer = this.variables.get(declaration.args);
    const nodesBefore = this.nodes;
    this.variables.set(declaration.args, variable);
    const bodies = bodyNodes.map(this.compile);
    if (outer) this.variables.set(declaration.args, outer);
    else this.variables.delete(declaration.args);
    return compileMacro(name, list, variable, bodies, this.nodes - nodesBefore);
  }
}

/** Throws a usage error that names the setting and the place of any fault. */
export function compileExpression(expression: string, setting: string, scope: Scope, isCondition = false): Compiled {
  try {
    const compiler = new Compiler(scope);
    const tree = parseExpression(expression);
    return isCondition ? compiler.condition(tree) : compiler.compile(tree);
  } catch (error) {
    throw error instanceof ExpressionError ? error.in(setting, expression) : error;
  }
}
