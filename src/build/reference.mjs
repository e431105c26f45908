// Writes the settings' reference in docs/pipeline.md from pipelines/pipeline.schema.json.
import { readFileSync, writeFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';

/** The core's sections, in the page's order. Those in one list share a table. Each component's section follows. */
const GROUPS = [
  ['source'],
  ['input'],
  ['model'],
  ['solver', 'refit'],
  ['peers'],
  ['training'],
  ['shards', 'state', 'memory'],
  ['evaluation'],
  ['http', 'admin', 'grpc'],
  ['serving'],
];

const code = (text) => `\`${text}\``;
const listed = (items) => new Intl.ListFormat('en-GB').format(items);
const optionsOf = (node) => node.anyOf?.flatMap(optionsOf) ?? [node];
const isSecret = (node) => optionsOf(node).some(({ properties }) => String(Object.keys(properties ?? {})) === 'file');

/** The settings inside a node, as [key, node, is required]. */
function childrenOf(node) {
  const named = node.additionalProperties?.properties;
  const { properties = {}, required = [] } = named
    ? node.additionalProperties
    : (optionsOf(node).find((option) => option.properties) ?? {});
  if (isSecret(node)) return [];
  return Object.entries(properties).map(([key, child]) => [named ? `NAME.${key}` : key, child, required.includes(key)]);
}

/** The path of every setting that has no description. */
export const undescribed = (node, prefix = '') =>
  childrenOf(node).flatMap(([key, child]) => [
    ...(child.description ? [] : [prefix + key]),
    ...undescribed(child, `${prefix}${key}.`),
  ]);

const figure = (value) => (value >= 1e6 && /^10+$/.test(value) ? `1e${Math.log10(value)}` : String(value));

function rangeOf({ minimum, exclusiveMinimum, maximum = Infinity }) {
  const least = minimum === undefined ? `over ${exclusiveMinimum}` : figure(minimum);
  if (maximum < Number.MAX_SAFE_INTEGER) return `${least} to ${figure(maximum)}`;
  return minimum === undefined ? least : `from ${least}`;
}

function kindOf(node) {
  const options = optionsOf(node);
  const [{ type, pattern, enum: choices }] = options;
  const types = options.flatMap((option) => option.type);
  if (isSecret(node)) return 'secret';
  if (options.some((option) => option.pattern?.endsWith('B$'))) return 'size';
  if (pattern?.includes('ms|s')) return 'duration';
  if (types.includes('array')) return 'list';
  if (choices)
    return [...choices.map((choice) => code(choice.replace('\t', '\\t'))), ...options.slice(1).map(kindOf)].join(', ');
  if (type === 'integer' || type === 'number') return rangeOf(options[0]);
  if (types.includes('string')) return 'text';
  return types.map((one) => (one === 'object' ? 'mapping' : one)).join(', ');
}

function defaultOf({ default: value }, isRequired) {
  if (value === undefined || typeof value === 'object') return isRequired ? 'required' : '';
  return typeof value === 'string' ? code(value) : figure(value);
}

/** The keys that a mapping has in common with one in `earlier`, which need no rows of their own. */
function repeated(children, earlier) {
  const matches = earlier.map(([path, others]) => ({
    path,
    keys: children
      .filter(([key, node]) => others.some(([name, other]) => key === name && isDeepStrictEqual(node, other)))
      .map(([key]) => key),
  }));
  const [best] = matches.sort((a, b) => b.keys.length - a.keys.length);
  if (!best || best.keys.length < 2) return { keys: [], note: '' };
  const which = best.keys.length === children.length ? 'Its keys' : listed(best.keys.map(code));
  return { keys: best.keys, note: `. ${which} are as in ${code(best.path)}` };
}

/** A row for a setting, and then those of the settings inside it. */
function rowsOf(path, node, isRequired, earlier) {
  const [meaning, fallback = defaultOf(node, isRequired)] = (node.description ?? '').split('. Default: ');
  const children = childrenOf(node);
  const { keys, note } = path.includes('.') ? repeated(children, earlier) : { keys: [], note: '' };
  earlier.push([path, children]);
  const inner = children
    .filter(([key]) => !keys.includes(key))
    .flatMap(([key, child, isNeeded]) => rowsOf(`${path}.${key}`, child, isNeeded, earlier));
  return [{ path, takes: kindOf(node), fallback, meaning: meaning + note }, ...inner];
}

function table(rows) {
  const cells = rows.map(({ path, takes, fallback, meaning }) => [code(path), takes, fallback, meaning]);
  return [['setting', 'takes', 'default', 'meaning'], Array(4).fill('---'), ...cells]
    .map((row) => `| ${row.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`)
    .join('\n');
}

function section(names, schema, earlier) {
  const rows = names.flatMap((name) => rowsOf(name, schema.properties[name], false, earlier));
  // A description that starts with a model type puts its setting in a table for that type.
  const modelTypes = schema.properties.model.properties.type.enum;
  const typeOf = ({ meaning }) => modelTypes.find((type) => meaning.startsWith(`${type}: `));
  const typeTables = modelTypes.flatMap((type) => {
    const own = rows.filter((row) => typeOf(row) === type);
    const plain = own.map((row) => ({ ...row, meaning: row.meaning.slice(`${type}: `.length) }));
    return own.length > 0
      ? [`#### ${code(type)}`, `These are for ${code(`model.type: ${type}`)} only.`, table(plain)]
      : [];
  });
  return [
    `### ${listed(names.map(code))}`,
    names.map((name) => `${schema.properties[name].description}.`).join('\n'),
    table(rows.filter((row) => !names.includes(row.path) && !typeOf(row))),
    ...typeTables,
  ];
}

/** The page, with all that follows its comment written anew. */
export function withReference(page, schema) {
  const all = Object.keys(schema.properties);
  const plain = all.filter((name) => childrenOf(schema.properties[name]).length === 0);
  const others = all.filter((name) => !plain.includes(name) && !GROUPS.flat().includes(name)).map((name) => [name]);
  const groups = [...GROUPS.filter(([name]) => all.includes(name)), ...others];
  const earlier = [];
  const blocks = [
    page.slice(0, page.indexOf('-->') + '-->'.length),
    table(plain.flatMap((name) => rowsOf(name, schema.properties[name], false, earlier))),
    ...groups.flatMap((names) => section(names, schema, earlier)),
  ];
  return `${blocks.join('\n\n')}\n`;
}

if (import.meta.filename === process.argv[1]) {
  const schema = JSON.parse(readFileSync('pipelines/pipeline.schema.json', 'utf8'));
  writeFileSync('docs/pipeline.md', withReference(readFileSync('docs/pipeline.md', 'utf8'), schema));
}
