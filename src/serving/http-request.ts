import type { FastifyRequest } from 'fastify';
import { quote } from '../base/errors.js';
import { isObject, type Query } from './instances.js';
import { isNull, isString, itemsOf, membersOf, stringOf } from './json-spans.js';
import { Refusal } from './refusal.js';

export const TIMEOUT_HEADER = 'freshet-timeout-ms';
const FIELDS = ['context', 'instances', 'candidates', 'model', 'form', 'id', 'top'];
const FORMS = ['raw', 'base64', 'decoded'] as const;
const OPEN_BRACE = 123;
const BASE64 = /^[\w+/-]*={0,2}$/;
const USAGE = 'Send {"instances": [...]}, or {"context": {...}, "candidates": [...]}.';

function recordOf(value: Buffer, place: string, instance?: number): Buffer {
  if (isString(value)) return Buffer.from(stringOf(value, place));
  if (value[0] === OPEN_BRACE) return value;
  const problem = `expected an object or a string, found ${quote(value.toString('utf8', 0, 20))}`;
  throw new Refusal('invalid', `${place}: ${problem}.`, instance, instance === undefined ? place : undefined);
}

function nameOf(value: Buffer): string {
  if (isString(value)) return stringOf(value, 'model');
  throw new Refusal('invalid', 'model: expected the name of a model, as a string.', undefined, 'model');
}

/** A number keeps the digits that it was written with. */
function idOf(value: Buffer): string {
  if (isString(value)) return stringOf(value, 'id');
  if (/^-?\d+$/.test(value.toString())) return value.toString();
  throw new Refusal('invalid', 'id: expected a string or a whole number.', undefined, 'id');
}

function formOf(value: Buffer): (typeof FORMS)[number] {
  const given = isString(value) ? stringOf(value, 'form') : undefined;
  const form = FORMS.find((known) => known === given);
  if (form) return form;
  throw new Refusal('invalid', `form: expected one of ${FORMS.map(quote).join(', ')}.`, undefined, 'form');
}

/** Decodes the strings of a query from base64. Objects are left alone, so that a context can be given already decoded. */
function decodeBase64(query: Query): Query {
  const binary = new Set<Buffer>();
  const convert = (record: Buffer, instance?: number): Buffer => {
    if (isObject(record)) return record;
    const text = record.toString('latin1').replace(/\s/g, '');
    if (!BASE64.test(text) || text.length % 4 === 1) {
      const place = instance === undefined ? 'context' : `${query.noun}[${instance}]`;
      throw new Refusal('invalid', `${place}: it is not base64, as "form" says that it is.`, instance);
    }
    const bytes = Buffer.from(text, 'base64');
    binary.add(bytes);
    return bytes;
  };
  return { ...query, records: query.records.map(convert), context: query.context && convert(query.context), binary };
}

/** Splits the JSON body of a predict or explain request into its records, without parsing them. */
export function queryOf(body: Buffer, maxInstances: number): Query {
  const hasByteOrderMark = body[0] === 0xef && body[1] === 0xbb && body[2] === 0xbf;
  let context: Buffer | undefined;
  let query: Query | undefined;
  let model: string | undefined;
  let form: (typeof FORMS)[number] | undefined;
  let id: string | undefined;
  let top: number | undefined;
  for (const { name, value } of membersOf(hasByteOrderMark ? body.subarray(3) : body, 'The body')) {
    // Many clients write null for a field that is not set.
    if (FIELDS.includes(name) && isNull(value)) continue;
    if (name === 'context' && !context) context = recordOf(value, name);
    else if (name === 'model' && model === undefined) model = nameOf(value);
    else if (name === 'form' && form === undefined) form = formOf(value);
    else if (name === 'id' && id === undefined) id = idOf(value);
    else if (name === 'top' && top === undefined) top = Number(value.toString());
    else if ((name === 'instances' || name === 'candidates') && !query) {
      const items = itemsOf(value, name, maxInstances);
      query = { noun: name, records: items.map((item, index) => recordOf(item, `${name}[${index}]`, index)) };
    } else throw new Refusal('invalid', `The field ${quote(name)} is not expected here. ${USAGE}`, undefined, name);
  }
  if (!query) throw new Refusal('invalid', `The body has no instances. ${USAGE}`, undefined, 'instances');
  const whole = { ...query, context, id, top, model: model || undefined };
  return form === 'base64' ? decodeBase64(whole) : { ...whole, form };
}

export function bodyOf({ headers, body }: FastifyRequest): Buffer {
  const encoding = headers['content-encoding'] ?? '';
  if (/^(gzip|deflate|br|zstd)$/i.test(encoding))
    throw new Refusal(
      'invalid',
      `The body is compressed with ${encoding}. Send it uncompressed.`,
      undefined,
      'content-encoding',
    );
  return (body as Buffer | undefined) ?? Buffer.alloc(0);
}

export function timeoutOf({ headers }: FastifyRequest, maxTimeout: number): number {
  const given = Number(headers[TIMEOUT_HEADER] ?? maxTimeout);
  if (given > 0) return Math.min(given, maxTimeout);
  throw new Refusal(
    'invalid',
    `${TIMEOUT_HEADER}: expected a number of milliseconds above 0.`,
    undefined,
    TIMEOUT_HEADER,
  );
}
