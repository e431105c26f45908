import type { MatchAnswer, MatchQuery, MatchReport } from './generated/commits.js';

const MAX_SECONDS = 100_000;
const MAX_SECONDS_ANSWERED = 10_000;
/** A partition that has reported nothing for this long is idle or held, so nobody waits for it. */
const ACTIVE_MS = 10_000;

export const secondOf = (time: number): number => Math.floor(time / 1000);

/**
 * The latest event times at which examples of any partition had outcomes. Shard 0 keeps them for all trainers. No label
 * depends on them, so checkpoints leave them out.
 */
export class MatchLog {
  private readonly seconds = new Set<number>();
  private readonly progress = new Map<string, { time: number; reportedAt: number }>();

  add({ partition, time, seconds }: MatchReport): void {
    this.progress.set(partition, { time, reportedAt: performance.now() });
    for (const second of seconds) this.seconds.add(second);
    for (const oldest of this.seconds) {
      if (this.seconds.size <= MAX_SECONDS) break;
      this.seconds.delete(oldest);
    }
  }

  answer({ partition, time }: MatchQuery): MatchAnswer {
    const sorted = Float64Array.from(this.seconds).sort();
    const previous = sorted.findLastIndex((second) => second <= secondOf(time));
    const first = Math.max(0, previous);
    const othersTimes = [...this.progress]
      .filter(([name, { reportedAt }]) => name !== partition && performance.now() - reportedAt < ACTIVE_MS)
      .map(([, other]) => other.time);
    return {
      seconds: [...sorted.subarray(first, first + MAX_SECONDS_ANSWERED)],
      othersTime: othersTimes.length > 0 ? Math.min(...othersTimes) : undefined,
    };
  }
}
