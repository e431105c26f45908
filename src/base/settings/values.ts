import bytes from 'bytes';
import ms from 'ms';
import * as z from 'zod';
import { splitAddress } from '../address.js';

export const KB = 1024;
export const MB = 1024 * KB;

const LONGEST_TIMER = 2 ** 31 - 1;

/** A mapping of settings that has not been validated. */
export type RawSettings = Record<string, unknown>;

export const isMapping = (value: unknown): value is RawSettings =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Parses a duration such as `30s` or `10m` to milliseconds. A bare number is refused, since its unit is unclear. */
export function duration(most: number = LONGEST_TIMER): z.ZodType<number, string> {
  const error = 'expected a duration with its unit, such as 250ms, 30s, 10m or 7d';
  return z
    .string({ error })
    .regex(/^\d+(\.\d+)? ?(ms|s|m|h|d|w)$/, { error })
    .transform((text) => ms(text as ms.StringValue))
    .refine((value) => value >= 1 && value <= most, `expected a duration from 1ms to ${ms(most)}`);
}

/** Parses a number of bytes, or a size such as `64MB`. Units are powers of 1024. */
export function size(least: number, most: number): z.ZodType<number, string | number> {
  const error = 'expected a size, such as 512KB, 64MB or 2GB';
  return z
    .union([z.int(), z.string().regex(/^\d+(\.\d+)? ?([kKMGT]i?)?B$/, { error })], { error })
    .transform((value) => (typeof value === 'number' ? value : (bytes.parse(value.replace('i', '')) ?? 0)))
    .refine((value) => value >= least && value <= most, `expected a size from ${bytes(least)} to ${bytes(most)}`);
}

/** Accepts a name or a value as text, even if YAML has read it as a number or a boolean. */
export const word = z.union([z.string().min(1), z.number(), z.boolean()], { error: 'expected text' }).transform(String);

export const crosses = z
  .array(z.array(word).min(2, 'a cross names two or three columns').max(3, 'a cross names two or three columns'))
  .max(1000);

/** Accepts a list, a single item, or comma-separated text. */
export function listOf(item: z.ZodType<string> = word): z.ZodType<string[]> {
  return z.preprocess(
    (value) => {
      if (typeof value === 'string') return value.split(',').map((part) => part.trim());
      return Array.isArray(value) || value === undefined ? value : [value];
    },
    z.array(item, { error: 'expected a list' }),
  );
}

export const paths = z.preprocess(
  (value) => (typeof value === 'string' ? [value] : value),
  z.array(z.string().min(1)).min(1),
);

const ADDRESS_ERROR = 'expected HOST:PORT, such as 127.0.0.1:7001';
export const address = z.string({ error: ADDRESS_ERROR }).refine(splitAddress, ADDRESS_ERROR);

/** Secrets are best given as `${VARIABLE}` or as a file, so that the pipeline file can be shared. */
export const secret = z.union([word, z.strictObject({ file: z.string().describe('A file that holds the secret') })], {
  error: 'expected text or { file: PATH }',
});
export type Secret = z.output<typeof secret>;

export const tls = z
  .union([
    z.boolean(),
    z.strictObject({
      ca: z.string().optional().describe('PEM file of the authorities to trust. Default: Node’s own'),
      cert: z.string().optional().describe('PEM file of this side’s certificate, for mutual TLS'),
      key: z.string().optional().describe('PEM file of the private key for `cert`'),
      serverName: z.string().optional().describe('The name expected in the server’s certificate'),
    }),
  ])
  .transform((value) => (value === true ? {} : value || undefined))
  .optional();
export type TlsConfig = NonNullable<z.output<typeof tls>>;

export const topic = word.pipe(
  z.string().regex(/^[\w.-]{1,249}$/, 'expected a topic name: letters, digits, ".", "_" and "-"'),
);
