import { hashText } from '../../../records/features/hash.js';
import type { OutcomesConfig } from '../settings.js';

/** The two times after an example at which its label is taken, in milliseconds. */
export interface Delays {
  learnAfter: number;
  wait: number;
  /** Identifies the pair. */
  seed: number;
}

export function delaysOf({ learnAfter, wait }: Pick<OutcomesConfig, 'learnAfter' | 'wait'>): Delays | undefined {
  if (learnAfter === undefined) return undefined;
  return { learnAfter, wait, seed: hashText(`${learnAfter} of ${wait}`).high };
}

const EARLY_PREFIX = 'early labels of ';

/** The shards track the early releases of a partition as a partition of their own. */
export const earlyNameOf = (partition: string): string => EARLY_PREFIX + partition;

export const isEarlyName = (name: string): boolean => name.startsWith(EARLY_PREFIX);

/** Returns the partition of the examples that either name stands for. */
export const exampleNameOf = (name: string): string => (isEarlyName(name) ? name.slice(EARLY_PREFIX.length) : name);
