/** What a commit's metadata holds, as in `examples=20000`. */
export interface CommitMetadata {
  /** The model's example count. The commit survives a loss of the state, and so shows how much was lost. */
  examples?: number;
  /** Set if the commit is the consumer's only stored position. It identifies the log that the offset refers to. */
  leaderEpoch?: number;
  epochStart?: number;
}

const NAMES = ['examples', 'leaderEpoch', 'epochStart'] as const;

export function toCommitMetadata(fields: CommitMetadata): string | null {
  const pairs = NAMES.filter((name) => fields[name] !== undefined).map((name) => `${name}=${fields[name]}`);
  return pairs.length > 0 ? pairs.join(' ') : null;
}

export function parseCommitMetadata(metadata: string | null): CommitMetadata {
  const fields: CommitMetadata = {};
  for (const name of NAMES) {
    const digits = new RegExp(`(?:^| )${name}=(\\d+)(?: |$)`).exec(metadata ?? '')?.[1];
    if (digits !== undefined) fields[name] = Number(digits);
  }
  return fields;
}
