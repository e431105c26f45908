import { usageError } from '../../../base/errors.js';
import type { SourceContext } from '../../../training/interfaces/connector.js';
import { isShuffled } from '../../../training/settings/schedule.js';
import type { ListedFile } from '../file-list.js';

/* The messages for sorted files that cannot be shuffled. */

export function describeSorted(files: ListedFile[]): string {
  const names = [...new Set(files.map(({ name }) => name))];
  const others = names.length === 2 ? names[1] : `${names.length - 1} other files`;
  return `The data in ${names[0]}${names.length > 1 ? ` and ${others}` : ''} is sorted or grouped by its label`;
}

/** Returns a clause that names the setting which needs the rows in their given order, if there is one. */
export function whyOrderIsKept({ config: { training }, keepsOrderFor }: SourceContext): string | undefined {
  if (keepsOrderFor) return `${keepsOrderFor} needs the rows in their given order`;
  const { partition } = training;
  if (partition === 'stream' || isShuffled(partition)) return undefined;
  return `the partition ${partition} keeps the rows in their given order`;
}

/** Returns the error message for `training.shuffle: true`, if that cannot be followed. */
export function obstacleToShuffling(context: SourceContext, isPipe: boolean): string | undefined {
  if (isPipe) return 'training.shuffle: a pipe cannot be shuffled. Save it to a file.';
  const reason = whyOrderIsKept(context);
  return reason && `training.shuffle: ${reason}. Drop one of them.`;
}

function causeAndRemedy(files: ListedFile[], context: SourceContext): string {
  const reason = whyOrderIsKept(context);
  if (reason)
    return `${reason}. ${context.keepsOrderFor ? 'Sort the rows by time' : 'Set training.partition to random'}`;
  const { state, shards } = context.config;
  const restart = state.dir || shards.addresses ? ', and start again from an empty state' : '';
  if (files.some(({ size }) => size === undefined))
    return `a pipe cannot be shuffled. Give the data as a file, which is shuffled${restart}`;
  return `that showed only after learning had begun. Set training.shuffle to true${restart}`;
}

export function refusalOfSorted(files: ListedFile[], context: SourceContext): Error {
  return usageError(
    `${describeSorted(files)}, which gives a useless model with excellent figures, and ${causeAndRemedy(files, context)}. If this order is intended, set training.shuffle to false.`,
  );
}
