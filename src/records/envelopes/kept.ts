import { foldName } from '../features/column-names.js';
import { KIND_LISTS } from '../features/columns.js';
import type { InputConfig } from '../settings.js';
import type { ModelSpec } from '../spec.js';

/**
 * The envelopes that are read as the record, because columns are named by their paths in them. A name such as
 * `payload.click` keeps all, and `after.click` keeps only Debezium's. If this is undefined, every envelope is opened.
 */
export type KeptEnvelope = 'all' | 'debezium' | undefined;

/** Models from this feature encoding on were learned with envelopes opened, unless their settings kept them. */
const FIRST_OPENING_ENCODING = 3;

const hasNameIn = (object: string, names: (string | undefined)[]): boolean =>
  names.some((name) => name !== undefined && foldName(name).startsWith(`${object}.`));

export function envelopeKeptByNames(names: (string | undefined)[]): KeptEnvelope {
  if (hasNameIn('payload', names)) return 'all';
  return hasNameIn('after', names) ? 'debezium' : undefined;
}

/** The label decides. Without one, any setting that names a column does, as do the `reserved` columns of a join. */
export function envelopeKeptBySettings(input: InputConfig, reserved: string[]): KeptEnvelope {
  if (input.label && reserved.length === 0) return envelopeKeptByNames([input.label]);
  const listed = KIND_LISTS.flatMap(([list]) => input[list]);
  return envelopeKeptByNames([input.label, input.weight, input.id, ...listed, ...input.crosses.flat(), ...reserved]);
}

const bySpec = new WeakMap<ModelSpec, KeptEnvelope>();

export function envelopeKeptBy(spec: ModelSpec): KeptEnvelope {
  if (!bySpec.has(spec)) bySpec.set(spec, findKept(spec));
  return bySpec.get(spec);
}

function findKept({ encoding, columns, declared }: ModelSpec): KeptEnvelope {
  const names = columns.map(({ name }) => name);
  // A record may have an object of its own that is named `payload`. An envelope that was learned shows its other parts.
  const hasEnvelope = encoding < FIRST_OPENING_ENCODING || hasNameIn('schema', names) || hasNameIn('source', names);
  return envelopeKeptByNames([declared.label, ...(hasEnvelope ? names : [])]);
}
