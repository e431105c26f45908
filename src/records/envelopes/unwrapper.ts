import { Bytes } from '../../base/bytes.js';
import { endOfValue, walkMembers } from '../formats/json-walk.js';
import { NameBytes, skipSpaces, trimEnd } from '../formats/reader.js';
import { malformed, Rejection } from '../rejection.js';
import { type Conversion, conversionFor, expectedInEnvelope, parseJson } from './connect-types.js';
import { type DecisionEntry, parseEntryJson, readDecisionEntry } from './decision-entry.js';
import type { KeptEnvelope } from './kept.js';

const QUOTE = 34;
const COMMA = 44;
const OPEN_OBJECT = 123;
/** A string in a change event in Connect's envelope in a string is the deepest wrapping that is opened. */
const MAX_LAYERS = 4;
const MAX_SCHEMAS = 16;

const spelling = (text: string): NameBytes => new NameBytes(new Bytes(Buffer.from(text)), 0, text.length);
const NULL = spelling('null');
/** A producer may have sorted the keys, which puts the second of each pair first. */
const CONNECT_KEYS = [spelling('"schema"'), spelling('"payload"')];
const DEBEZIUM_KEYS = [spelling('"before"'), spelling('"after"')];
const DECISION_KEY = spelling('"_freshet"');
const CHANGE_EVENT_FIELDS = new Set(['before', 'after', 'source', 'op', 'ts_ms', 'ts_us', 'ts_ns', 'transaction']);
/** How JsonConverter writes an envelope, up to its schema and between its schema and its payload. */
const BEFORE_SCHEMA = spelling('{"schema":');
const BEFORE_PAYLOAD = spelling(',"payload":');

interface KnownSchema {
  text: NameBytes;
  convert: Conversion | undefined;
}

/** Whether an envelope was found. A tombstone or a deletion is `filtered`, and what is no message at all is `blank`. */
export type Unwrapped = 'plain' | 'opened' | 'filtered' | 'blank';

/** Rules out most plain records by two letters of their first key: "schema", "payload", "before", "after", "_freshet". */
export function mayBeWrapped(data: Buffer, start: number): boolean {
  if (data[start] !== OPEN_OBJECT || data[start + 1] !== QUOTE) return true;
  const letters = (data[start + 2] << 8) | data[start + 3];
  return letters === 0x7363 || letters === 0x7061 || letters === 0x6265 || letters === 0x6166 || letters === 0x5f66;
}

/** Returns the members of an object, or undefined if it is not valid. The JSON reader then names the fault. */
function membersOf(object: Buffer): Map<string, Buffer> | undefined {
  const members = new Map<string, Buffer>();
  try {
    walkMembers(object, expectedInEnvelope, (start, nameEnd, valueStart, end) => {
      members.set(object.toString('latin1', start + 1, nameEnd - 1), object.subarray(valueStart, end));
    });
    return members;
  } catch (error) {
    if (error instanceof Rejection) return undefined;
    throw error;
  }
}

/**
 * Finds the record in JSON that wraps one: Kafka Connect's envelope, a change event of Debezium, an entry of a decision
 * log, or a string. Other JSON is recognised by its first few bytes. After `unwrap` has opened an envelope, the record
 * is `bytes` from `start` to `end`.
 */
export class Unwrapper {
  bytes = new Bytes(new Uint8Array(0));
  start = 0;
  end = 0;
  /** Set if the latest record was in an entry of a decision log. */
  decision: DecisionEntry | undefined = undefined;
  /** The latest schemas, newest first. Every record repeats its schema, which is often ten times as long as itself. */
  private schemas: KnownSchema[] = [];

  constructor(
    private readonly kept: KeptEnvelope,
    private readonly maxDepth: number,
  ) {}

  /** It throws a Rejection for a damaged envelope. */
  unwrap(bytes: Bytes, start: number, end: number): Unwrapped {
    this.decision = undefined;
    if (!mayBeWrapped(bytes.data, start)) return 'plain';
    this.moveTo(bytes, start, end);
    let layers = 0;
    while (layers < MAX_LAYERS && this.openLayer()) layers++;
    if (this.isEmpty()) return 'filtered';
    // In a file, a prefix whose schema has the id 10 ends in a line feed, and so is a line of its own.
    if (end - start === 4 && bytes.view.getUint16(start) === 0) return 'blank';
    if (this.bytes.data[this.start] === 0 && this.start < this.end)
      throw malformed('the record is in Confluent’s wire format, and is not JSON; set input.registry');
    return layers > 0 ? 'opened' : 'plain';
  }

  private moveTo(bytes: Bytes, start: number, end: number): void {
    this.bytes = bytes;
    this.start = skipSpaces(bytes.data, start, end);
    this.end = trimEnd(bytes.data, this.start, end);
    // The lines of an array end with commas.
    if (this.end > this.start && bytes.data[this.end - 1] === COMMA) this.end--;
  }

  private moveToText(text: string): void {
    const bytes = new Bytes(Buffer.from(text));
    this.moveTo(bytes, 0, bytes.data.length);
  }

  /** Stays in the same bytes, where the reader has its fast path. */
  private moveToPart(part: Buffer): void {
    const start = part.byteOffset - this.bytes.data.byteOffset;
    this.moveTo(this.bytes, start, start + part.length);
  }

  private has(text: NameBytes, at: number): boolean {
    return at + text.length <= this.end && text.isAt(this.bytes.view, at);
  }

  private isEmpty(): boolean {
    return this.end - this.start === NULL.length && this.has(NULL, this.start);
  }

  private get whole(): Buffer {
    return this.bytes.data.subarray(this.start, this.end);
  }

  private openLayer(): boolean {
    const { data } = this.bytes;
    if (this.start === this.end) return false;
    if (data[this.start] === QUOTE) return this.openString();
    if (data[this.start] !== OPEN_OBJECT) return false;
    const firstKey = skipSpaces(data, this.start + 1, this.end);
    if (this.has(DECISION_KEY, firstKey)) return this.openDecision();
    if (this.kept !== 'all' && CONNECT_KEYS.some((key) => this.has(key, firstKey))) return this.openConnect();
    return this.kept === undefined && DEBEZIUM_KEYS.some((key) => this.has(key, firstKey)) && this.openChangeEvent();
  }

  private openString(): boolean {
    let text: string;
    try {
      text = JSON.parse(this.whole.toString());
    } catch {
      return false;
    }
    if (!/^\s*[{"]/.test(text)) return false;
    this.moveToText(text.normalize('NFC'));
    return true;
  }

  private openDecision(): boolean {
    const entry = readDecisionEntry(this.whole);
    if (!entry) return false;
    this.decision = entry;
    // A line of a text format is logged as a string.
    if (entry.record[0] === QUOTE) this.moveToText(parseEntryJson(entry.record));
    else this.moveToPart(entry.record);
    return true;
  }

  private openConnect(): boolean {
    const found = this.withKnownSchema() ?? this.withAnySchema();
    if (!found) return false;
    const { schema, payload } = found;
    if (schema.convert) this.moveToText(schema.convert(payload));
    else this.moveToPart(payload);
    return true;
  }

  /** The quick way, which compares the schema without scanning it. */
  private withKnownSchema(): { schema: KnownSchema; payload: Buffer } | undefined {
    if (!this.has(BEFORE_SCHEMA, this.start)) return undefined;
    const at = this.start + BEFORE_SCHEMA.length;
    const schema = this.schemas.find(({ text }) => this.has(BEFORE_PAYLOAD, at + text.length) && this.has(text, at));
    if (!schema) return undefined;
    const rest = this.bytes.data.subarray(at + schema.text.length + BEFORE_PAYLOAD.length, this.end);
    if (rest[0] !== OPEN_OBJECT || rest[rest.length - 1] !== OPEN_OBJECT + 2) return undefined;
    const end = endOfValue(rest, 0, expectedInEnvelope);
    return end === rest.length - 1 ? { schema, payload: rest.subarray(0, end) } : undefined;
  }

  /** Like JsonConverter, it accepts only an object with exactly these two members. */
  private withAnySchema(): { schema: KnownSchema; payload: Buffer } | undefined {
    const members = membersOf(this.whole);
    const written = members?.get('schema');
    const payload = members?.get('payload');
    if (members?.size !== 2 || !written || !payload) return undefined;
    const known = this.schemas.find(({ text }) => written.equals(text.bytes));
    if (known) return { schema: known, payload };
    const parsed = parseJson<{ type?: unknown } | null>(written);
    if (parsed !== null && typeof parsed.type !== 'string') return undefined;
    const text = new NameBytes(new Bytes(written), 0, written.length);
    // A change event and its row are two levels that the record does not have.
    const schema = { text, convert: conversionFor(parsed, this.maxDepth + 2) };
    this.schemas = [schema, ...this.schemas.slice(0, MAX_SCHEMAS - 1)];
    return { schema, payload };
  }

  private openChangeEvent(): boolean {
    const members = membersOf(this.whole);
    if (!members?.has('op') || members.get('source')?.[0] !== OPEN_OBJECT) return false;
    if (![...members.keys()].every((name) => CHANGE_EVENT_FIELDS.has(name))) return false;
    const after = members.get('after');
    if (after) this.moveToPart(after);
    else this.moveToText('null');
    return true;
  }
}
