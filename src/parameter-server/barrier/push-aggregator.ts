import { assertRequest } from '../refusal.js';
import type { Gather } from '../rpc/generated/shard.js';

/** A round's workers all push at the same moment. One whose push takes longer than this has probably died. */
export const AGGREGATION_TIMEOUT_MS = 2000;
const MAX_OPEN = 64;
const MAX_REMEMBERED = 64;

interface OpenRound<Part> {
  parts: Part[];
  close(): void;
  applied: Promise<void>;
}

/** Collects the pushes of a round, so that a shard applies them as one. Each still names its own rows. */
export class PushAggregator<Part> {
  private readonly open = new Map<string, OpenRound<Part>>();
  /** The ids of recently closed rounds, so that a late push does not wait again. */
  private readonly closed: string[] = [];

  constructor(private readonly apply: (parts: Part[]) => Promise<void>) {}

  /** Resolves once the part has been applied, together with the parts of its round that arrived in time. */
  join(part: Part, gather: Gather | undefined): Promise<void> {
    if (!gather || gather.size <= 1 || this.closed.includes(gather.id)) return this.apply([part]);
    const round = this.open.get(gather.id) ?? this.begin(gather.id);
    round.parts.push(part);
    if (round.parts.length >= gather.size) round.close();
    return round.applied;
  }

  private begin(id: string): OpenRound<Part> {
    assertRequest(this.open.size < MAX_OPEN, `it gathers at most ${MAX_OPEN} rounds at once`);
    const parts: Part[] = [];
    let close = (): void => {};
    const applied = new Promise<void>((resolve) => {
      const timer = setTimeout(() => close(), AGGREGATION_TIMEOUT_MS);
      close = () => {
        clearTimeout(timer);
        this.open.delete(id);
        this.closed.push(id);
        if (this.closed.length > MAX_REMEMBERED) this.closed.shift();
        resolve(this.apply(parts));
      };
    });
    const round = { parts, close, applied };
    this.open.set(id, round);
    return round;
  }
}
