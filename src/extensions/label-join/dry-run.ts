import { ExternalLabel } from '../../records/external-labels.js';
import type { Piece } from '../../records/stream/source.js';
import type { JoinContext } from './context.js';
import { describeMismatch, explainsMissing, MAX_DELAYS, MIN_MISSING_POSITIVES } from './mismatch.js';
import type { OutcomeFileScan } from './outcome-file-scan.js';
import { windowOf } from './settings.js';

/** Statistics of the labels of one file, or of the rows that were appended to it. */
export class FileTally {
  name = '';
  examples = 0;
  positives = 0;
  firstTime = Infinity;
  lastTime = -Infinity;
  keys: string[] = [];
  readonly delays: number[] = [];

  /** A negative counts only if its window ends before `knownUntil`. */
  constructor(private readonly knownUntil = Infinity) {}

  /** Call it right after the scan has labelled the piece, while the key reader still holds the piece's keys. */
  add(
    { provenance }: Piece,
    labels: Uint8Array,
    { matcher }: OutcomeFileScan,
    { keyReaders, settings }: JoinContext,
  ): void {
    const { keys, times, samples } = keyReaders.examples;
    if ('file' in provenance) this.name = provenance.file;
    for (let row = 0; row < labels.length; row++) {
      const isKnownNegative = labels[row] === ExternalLabel.negative && times[row] + settings.wait < this.knownUntil;
      if (labels[row] !== ExternalLabel.positive && !isKnownNegative) continue;
      this.examples++;
      this.firstTime = Math.min(this.firstTime, times[row]);
      this.lastTime = Math.max(this.lastTime, times[row]);
      if (labels[row] === ExternalLabel.positive) this.positives++;
      else if (this.delays.length < MAX_DELAYS) {
        const delay = matcher.delayOf(keys[2 * row], keys[2 * row + 1], times[row]);
        if (!Number.isNaN(delay)) this.delays.push(delay);
      }
    }
    if (this.keys.length === 0 && this.examples > 0) this.keys = samples.slice(0, 3).map(({ key }) => key);
  }
}

const hasOnlyNegatives = ({ examples, positives }: FileTally): boolean => examples > 0 && positives === 0;
const sumOf = (tallies: FileTally[], count: 'examples' | 'positives'): number =>
  tallies.reduce((sum, tally) => sum + tally[count], 0);

/**
 * Describes why the labels would be false, if they would. Either no example is positive, or one file has no positive
 * during a period in which many outcomes went unmatched.
 */
export function mismatchIn(tallies: FileTally[], scan: OutcomeFileScan, { settings }: JoinContext): string | undefined {
  const window = windowOf(settings);
  const allNegative = tallies.filter(hasOnlyNegatives);
  const describe = (some: FileTally[], unmatched: number, keys: { key: string }[]): string => {
    const mismatch = {
      examples: sumOf(some, 'examples'),
      unmatched,
      delays: some.flatMap(({ delays }) => delays).slice(0, MAX_DELAYS),
      keys: { examples: some[0].keys, outcomes: keys.slice(0, 3).map(({ key }) => key) },
    };
    const { cause, remedy } = describeMismatch(
      mismatch,
      window,
      some.length > 1 ? `${some.length} files` : some[0].name,
    );
    return `${cause} ${remedy}`;
  };
  if (allNegative.length === 0) return undefined;
  const positives = sumOf(tallies, 'positives');
  if (positives === 0) return describe(allNegative, scan.validRecords, scan.samples);
  const rate = positives / (sumOf(tallies, 'examples') - sumOf(allNegative, 'examples'));
  for (const tally of allNegative) {
    const { examples, firstTime, lastTime, delays } = tally;
    const isInPeriod = (time: number): boolean => time >= firstTime && time <= lastTime + window.wait;
    // Files that are split by site or by label cover the same period as other files, whose outcomes do match.
    const middle = (firstTime + lastTime) / 2;
    const sharesTime = tallies.some((one) => one.positives > 0 && one.firstTime <= middle && middle <= one.lastTime);
    if (sharesTime || examples * rate < MIN_MISSING_POSITIVES) continue;
    const unmatched = Math.max(delays.length, scan.unmatchedIn(isInPeriod));
    if (!explainsMissing(unmatched, examples * rate)) continue;
    const samples = scan.samples.filter(({ time }) => isInPeriod(time));
    return describe([tally], unmatched, samples.length > 0 ? samples : scan.samples);
  }
  return undefined;
}

/** Joins the files without emitting anything, and describes any mismatch. Returns undefined if it is aborted. */
export async function dryRunJoin(
  readEachFile: () => Iterable<AsyncIterable<Piece>>,
  newScan: () => OutcomeFileScan | Promise<OutcomeFileScan>,
  context: JoinContext,
  signal: AbortSignal,
): Promise<string | undefined> {
  // A file nearly always has a positive near its start, so the second, complete round is rarely needed.
  for (const isThorough of [false, true]) {
    const scan = await newScan();
    // A dry run waits for no outcomes.
    const { knownUntil } = scan;
    scan.knownUntil = Infinity;
    const tallies: FileTally[] = [];
    try {
      for (const pieces of readEachFile()) {
        const tally = new FileTally(knownUntil);
        tallies.push(tally);
        for await (const piece of pieces) {
          tally.add(piece, (await scan.labels(piece)).labels, scan, context);
          if (tally.positives > 0 && !isThorough) break;
        }
      }
      if (signal.aborted || !tallies.some(hasOnlyNegatives)) return undefined;
      if (isThorough || sumOf(tallies, 'positives') === 0)
        return mismatchIn(tallies, scan, context) ?? scan.missingTail();
    } finally {
      await scan.close();
    }
  }
  return undefined;
}
