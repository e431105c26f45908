import { Joined } from '../../records/source-labels.js';
import type { ModelSpec } from '../../records/spec.js';
import { SOUND } from '../../records/stamps/stamps.js';
import type { FileSet } from '../../records/stream/file-set.js';
import type { Piece } from '../../records/stream/source.js';
import { noCounts } from './figures.js';
import { describeMismatch, explainsMissing, LEAST_MISSING, MAX_DELAYS } from './mismatch.js';
import { OutcomePass } from './outcome-pass.js';
import type { JoinParts } from './parts.js';
import { windowOf } from './settings.js';

/** What the labels of one file, or of the rows that it has gained, have shown. */
export class FileTally {
  name = '';
  examples = 0;
  positives = 0;
  firstTime = Infinity;
  lastTime = -Infinity;
  keys: string[] = [];
  readonly delays: number[] = [];

  /** Call it right after the pass has labelled the piece. */
  add({ provenance }: Piece, labels: Uint8Array, { matcher }: OutcomePass, { stamps }: JoinParts): void {
    const { keys, times, faults, samples } = stamps.examples;
    if ('file' in provenance) this.name = provenance.file;
    for (let row = 0; row < labels.length; row++) {
      if (faults[row] !== SOUND) continue;
      this.examples++;
      this.firstTime = Math.min(this.firstTime, times[row]);
      this.lastTime = Math.max(this.lastTime, times[row]);
      if (labels[row] === Joined.positive) this.positives++;
      else if (this.delays.length < MAX_DELAYS) {
        const delay = matcher.delayOf(keys[2 * row], keys[2 * row + 1], times[row]);
        if (!Number.isNaN(delay)) this.delays.push(delay);
      }
    }
    if (this.keys.length === 0 && this.examples > 0) this.keys = samples.slice(0, 3).map(({ key }) => key);
  }
}

const isBlank = ({ examples, positives }: FileTally): boolean => examples > 0 && positives === 0;
const sumOf = (tallies: FileTally[], count: 'examples' | 'positives'): number =>
  tallies.reduce((sum, tally) => sum + tally[count], 0);

/**
 * Why the labels of these files would be false, if they would: none is positive at all, or a file has none through a
 * time in which many outcomes came and none matched.
 */
export function mismatchIn(tallies: FileTally[], pass: OutcomePass, { settings }: JoinParts): string | undefined {
  const window = windowOf(settings);
  const blank = tallies.filter(isBlank);
  const describe = (some: FileTally[], unclaimed: number, keys: { key: string }[]): string => {
    const mismatch = {
      examples: sumOf(some, 'examples'),
      unclaimed,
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
  if (blank.length === 0) return undefined;
  const positives = sumOf(tallies, 'positives');
  if (positives === 0) return describe(blank, pass.soundRecords, pass.samples);
  const rate = positives / (sumOf(tallies, 'examples') - sumOf(blank, 'examples'));
  for (const tally of blank) {
    const { examples, firstTime, lastTime, delays } = tally;
    const isOfItsTime = (time: number): boolean => time >= firstTime && time <= lastTime + window.wait;
    // Files that are split by site or by label share their time with others, whose outcomes do match.
    const middle = (firstTime + lastTime) / 2;
    const sharesTime = tallies.some((one) => one.positives > 0 && one.firstTime <= middle && middle <= one.lastTime);
    if (sharesTime || examples * rate < LEAST_MISSING) continue;
    const unclaimed = Math.max(delays.length, pass.unclaimedIn(isOfItsTime));
    if (!explainsMissing(unclaimed, examples * rate)) continue;
    const samples = pass.samples.filter(({ time }) => isOfItsTime(time));
    return describe([tally], unclaimed, samples.length > 0 ? samples : pass.samples);
  }
  return undefined;
}

/** Joins the files without handing anything on, and says what `mismatchIn` does. It says nothing once it is stopped. */
export async function tryJoin(
  files: Record<'examples' | 'outcomes', FileSet>,
  parts: JoinParts,
  signal: AbortSignal,
  spec?: ModelSpec,
): Promise<string | undefined> {
  // Nearly always each file shows a positive near its start, and the first round ends it.
  for (const isThorough of [false, true]) {
    const pass = new OutcomePass(files.outcomes.readAll(signal), parts, noCounts(), undefined);
    const tallies: FileTally[] = [];
    try {
      for (const pieces of files.examples.readEach(signal, spec)) {
        const tally = new FileTally();
        tallies.push(tally);
        for await (const piece of pieces) {
          tally.add(piece, await pass.labels(piece), pass, parts);
          if (tally.positives > 0 && !isThorough) break;
        }
      }
      if (signal.aborted || !tallies.some(isBlank)) return undefined;
      if (isThorough || sumOf(tallies, 'positives') === 0) return mismatchIn(tallies, pass, parts) ?? pass.cutShort();
    } finally {
      await pass.close();
    }
  }
  return undefined;
}
