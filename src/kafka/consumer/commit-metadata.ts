/** What a commit's metadata holds, as in `examples=20000`. */
export interface CommitNotes {
  /** The model's count of examples. It outlasts a lost state, and so shows what was lost. */
  examples?: number;
  /** Where the commit is a reader's only position: the leader whose log the offset refers to. */
  leaderEpoch?: number;
  epochStart?: number;
}

const NAMES = ['examples', 'leaderEpoch', 'epochStart'] as const;

export function toCommitMetadata(notes: CommitNotes): string | null {
  const pairs = NAMES.filter((name) => notes[name] !== undefined).map((name) => `${name}=${notes[name]}`);
  return pairs.length > 0 ? pairs.join(' ') : null;
}

export function notesIn(metadata: string | null): CommitNotes {
  const notes: CommitNotes = {};
  for (const name of NAMES) {
    const digits = new RegExp(`(?:^| )${name}=(\\d+)(?: |$)`).exec(metadata ?? '')?.[1];
    if (digits !== undefined) notes[name] = Number(digits);
  }
  return notes;
}
