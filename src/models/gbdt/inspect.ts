import { usageError } from '../../base/errors.js';
import { printable } from '../../base/printable.js';
import type { Flags } from '../../base/process.js';
import { print, printLines } from '../../base/process.js';
import { lossSettingsOf } from '../../learning/losses.js';
import type { Model } from '../../learning/model.js';
import { describeLayout } from '../../records/formats/detect.js';
import { formatCount } from '../../training/monitoring/progress.js';
import { columnLines } from '../../training/negotiation/column-lines.js';
import { importanceOf } from './forest/describe.js';
import { type Forest, leavesOf, roundsOf } from './forest/forest.js';

/** Implements `freshet inspect` for a tree model: prints its size and the importance of its features. */
export async function inspectTrees({ name, examples, spec }: Model, flags: Flags): Promise<void> {
  const forest = spec.forest as Forest;
  const importance = importanceOf(forest);
  if (flags.vectors)
    throw usageError('Trees have no vectors. --weights gives the gain and the splits of each feature.');
  if (flags.weights) {
    const weightLines = importance.map(
      ({ key, gain, splits, name = '' }) => `${key}\t${gain}\t${splits}\t${printable(name)}\n`,
    );
    return print(weightLines.join(''));
  }
  const { type, loss, classes, columns, declared } = spec;
  const size = { rounds: roundsOf(forest), trees: forest.trees.length, leaves: leavesOf(forest) };
  if (flags.json) {
    const facts = { name, type, ...lossSettingsOf(loss), classes, examples, ...size, columns, declared, importance };
    return print(`${JSON.stringify({ ...facts, validation: forest.validation })}\n`);
  }
  const line = (...cells: string[]): string => {
    const numbers = cells.slice(0, 4).map((cell) => cell.padStart(12));
    return `${numbers.join('')}  ${cells[4]}`;
  };
  const short = (value: number): string => String(Number(value.toPrecision(4)));
  const shown = importance.slice(0, Number(flags.top));
  const lines = [
    `Pipeline ${name}: boosted trees with ${loss} loss, fitted to ${describeLayout(spec.layout)}`,
    `${formatCount(examples)} examples, ${formatCount(size.trees)} trees, ${formatCount(size.leaves)} leaves, ${formatCount(importance.length)} features`,
    ...columnLines(spec).map((columnLine) => `  ${columnLine}`),
    ...(shown.length > 0 ? ['Most important features:', line('share', 'gain', 'mean gain', 'splits', 'name')] : []),
    ...shown.map(({ share, gain, meanGain, splits, key, name: feature = `(key ${key})` }) =>
      line(`${(100 * share).toFixed(1)}%`, short(gain), short(meanGain), formatCount(splits), feature),
    ),
  ];
  await printLines(lines.map(printable));
}
