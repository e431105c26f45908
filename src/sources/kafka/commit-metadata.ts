/* A commit's metadata holds the model's count of examples. It outlasts a lost state, and so shows what was lost. */

export function toCommitMetadata(examples: number | undefined): string | null {
  return examples === undefined ? null : `examples=${examples}`;
}

export function examplesIn(metadata: string | null): number | undefined {
  const count = /^examples=(\d+)$/.exec(metadata ?? '')?.[1];
  return count === undefined ? undefined : Number(count);
}
