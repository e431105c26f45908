import { quote } from '../../base/errors.js';
import { toNumber } from '../features/numbers.js';
import { isoTime } from '../formats/json-text.js';
import { type Expected, walkItems, walkMembers } from '../formats/json-walk.js';
import { malformed, tooLarge } from '../rejection.js';
import { decimalOf } from '../schemas/avro-values.js';

/* Rewrites the logical types of Kafka Connect and Debezium as plain JSON would have them. */

const QUOTE = 34;
const OPEN_ARRAY = 91;
const OPEN_OBJECT = 123;
const DAY_MS = 86_400_000;
const BASE64 = /^[A-Za-z\d+/]+={0,2}$/;

/** A schema as Connect's JsonConverter writes it. It comes with a record, so any part may have another type. */
interface ConnectSchema {
  type?: unknown;
  name?: unknown;
  field?: unknown;
  parameters?: { scale?: unknown };
  fields?: (ConnectSchema | null)[];
  items?: ConnectSchema;
  keys?: ConnectSchema;
  values?: ConnectSchema;
}

/** Takes a value as JSON, and returns its plain form as JSON. A value of an unexpected type is left as it is. */
export type Conversion = (value: Buffer) => string;

export const expectedInEnvelope: Expected = (what) =>
  malformed(`invalid JSON: expected ${what} in the record's envelope; send one whole object a record`);

export function parseJson<Value>(value: Buffer): Value {
  try {
    return JSON.parse(value.toString());
  } catch {
    throw expectedInEnvelope('a valid value', 0);
  }
}

function decimalText(base64: unknown, scale: unknown): string {
  const hasScale = /^-?\d{1,4}$/.test(String(scale));
  const isBase64 = typeof base64 === 'string' && BASE64.test(base64);
  const decimal = hasScale && isBase64 ? decimalOf(Buffer.from(base64, 'base64'), Number(scale)) : undefined;
  if (decimal) return decimal.text;
  const problem = hasScale ? 'is not a number in base64' : 'has no scale in its schema';
  throw malformed(`the decimal ${quote(String(base64))} ${problem}; check the connector's converter`);
}

/** With `decimal.format=NUMERIC`, a decimal is a number already. */
const decimal =
  (scale: unknown): Conversion =>
  (value) =>
    value[0] === QUOTE ? decimalText(parseJson(value), scale) : value.toString();

function variableScaleDecimal(json: Buffer): string {
  if (json[0] !== OPEN_OBJECT) return json.toString();
  const { value, scale } = parseJson<{ value: unknown; scale: unknown }>(json);
  return decimalText(value, scale);
}

/** `spell` picks a part of the time in ISO 8601. */
function time(unitMs: number, spell: (iso: string) => string): Conversion {
  return (value) => {
    const text = value.toString();
    // A tool that has rewritten the JSON may have added a point or quotes.
    const count = toNumber(text.replaceAll('"', ''));
    if (Number.isNaN(count)) return text;
    const iso = isoTime(Math.round(count * unitMs));
    // A database's "infinity" lies outside the years of four digits, and counts as missing.
    return iso && /^\d{4}-/.test(iso) ? `"${spell(iso)}"` : 'null';
  };
}

const date = time(DAY_MS, (iso) => iso.slice(0, 10));
const timestamp = (unitMs: number): Conversion => time(unitMs, String);
const timeOfDay = (unitMs: number): Conversion => time(unitMs, (iso) => iso.slice(11).replace(/(\.000)?Z/, ''));

const LOGICAL_TYPES = new Map<unknown, Conversion>([
  ['org.apache.kafka.connect.data.Date', date],
  ['org.apache.kafka.connect.data.Time', timeOfDay(1)],
  ['org.apache.kafka.connect.data.Timestamp', timestamp(1)],
  ['io.debezium.data.VariableScaleDecimal', variableScaleDecimal],
  ['io.debezium.time.Date', date],
  ['io.debezium.time.Time', timeOfDay(1)],
  ['io.debezium.time.MicroTime', timeOfDay(1e-3)],
  ['io.debezium.time.NanoTime', timeOfDay(1e-6)],
  ['io.debezium.time.Timestamp', timestamp(1)],
  ['io.debezium.time.MicroTimestamp', timestamp(1e-3)],
  ['io.debezium.time.NanoTimestamp', timestamp(1e-6)],
]);

/** `conversionOf` takes a member's name. */
function members(conversionOf: (name: string) => Conversion | undefined): Conversion {
  return (object) => {
    if (object[0] !== OPEN_OBJECT) return object.toString();
    let text = '';
    let copied = 0;
    walkMembers(object, expectedInEnvelope, (start, nameEnd, valueStart, end) => {
      const written = object.toString('utf8', start + 1, nameEnd - 1);
      const convert = conversionOf(written.includes('\\') ? parseJson(object.subarray(start, nameEnd)) : written);
      if (!convert) return;
      text += object.toString('utf8', copied, valueStart) + convert(object.subarray(valueStart, end));
      copied = end;
    });
    return text + object.toString('utf8', copied);
  };
}

function itemsOf(list: Buffer): Buffer[] {
  const items: Buffer[] = [];
  walkItems(list, expectedInEnvelope, (start, end) => items.push(list.subarray(start, end)));
  return items;
}

const array =
  (convert: Conversion): Conversion =>
  (list) =>
    list[0] === OPEN_ARRAY ? `[${itemsOf(list).map(convert).join(',')}]` : list.toString();

/** A map whose keys are not strings is written as a list of pairs. It becomes an object, like every other map. */
function map(convertKey: Conversion, convertValue: Conversion): Conversion {
  const entry = (pair: Buffer): string => {
    const parts = pair[0] === OPEN_ARRAY ? itemsOf(pair) : [];
    if (parts.length !== 2) throw expectedInEnvelope('a key and a value of a map', 0);
    const key = convertKey(parts[0]);
    return `${key.startsWith('"') ? key : JSON.stringify(key)}:${convertValue(parts[1])}`;
  };
  const object = members(() => convertValue);
  return (value) => (value[0] === OPEN_ARRAY ? `{${itemsOf(value).map(entry).join(',')}}` : object(value));
}

/** Returns the conversion for values of this schema, or undefined if they are plain JSON already. */
export function conversionFor(schema: ConnectSchema | null | undefined, maxDepth: number): Conversion | undefined {
  if (!schema) return undefined;
  if (maxDepth < 0) throw tooLarge('the schema in the envelope is nested too deep', 'depth');
  const inner = (part: ConnectSchema | null | undefined): Conversion | undefined => conversionFor(part, maxDepth - 1);
  if (schema.name === 'org.apache.kafka.connect.data.Decimal') return decimal(schema.parameters?.scale);
  if (LOGICAL_TYPES.has(schema.name)) return LOGICAL_TYPES.get(schema.name);
  if (schema.type === 'array') {
    const item = inner(schema.items);
    return item && array(item);
  }
  if (schema.type === 'map') {
    const value = inner(schema.values);
    return !value && schema.keys?.type === 'string' ? undefined : map(inner(schema.keys) ?? String, value ?? String);
  }
  if (!Array.isArray(schema.fields)) return undefined;
  const fields = new Map(schema.fields.map((field) => [field?.field, inner(field)]));
  return [...fields.values()].some(Boolean) ? members((name) => fields.get(name)) : undefined;
}
