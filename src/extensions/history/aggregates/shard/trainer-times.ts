/** A trainer that has died must not hold the others back for longer than this. */
const LEASE_MS = 5000;
const MAX_TRAINERS = 4096;

/** The event time that each trainer has reached, so that they can advance through a backlog together. */
export class TrainerTimes {
  /** The least recently reported first. */
  private readonly times = new Map<string, { time: number; reportedAt: number }>();

  /** Stores or withdraws a trainer's time, and returns the least time of the others. */
  report(trainer: string, time: number | undefined): number {
    const now = performance.now();
    this.times.delete(trainer);
    let least = Infinity;
    for (const [other, report] of this.times) {
      if (now - report.reportedAt > LEASE_MS || this.times.size >= MAX_TRAINERS) this.times.delete(other);
      else if (report.time < least) least = report.time;
    }
    if (time !== undefined) this.times.set(trainer, { time, reportedAt: now });
    return least;
  }
}
