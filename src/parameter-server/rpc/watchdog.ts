import { sleep } from '../../base/waiting.js';
import { HEARTBEAT_MS, PROGRESS_BYTES } from './heartbeats.js';

const SUSPECT_AFTER_MS = 2.5 * HEARTBEAT_MS;
/** A shard that has just resumed needs a heartbeat, its echo and another heartbeat to prove that it is alive. */
const GRACE_MS = 1.5 * HEARTBEAT_MS;
const RETRY_MS = 500;
/** grpc-js has no connect timeout, and the system keeps trying an address that drops packets for over two minutes. */
const CONNECT_MS = 10_000;

export interface WatchedConnection {
  bytesRead(): number;
  /** Resolves the shard's address again, and returns whether a new connection answers. It gives up within seconds. */
  probe(signal: AbortSignal): Promise<boolean>;
  abandon(cause: string): void;
}

/**
 * Abandons a silent connection as soon as a new one would do better.
 *
 * Silence alone proves little, because the shard may be paused or this thread may have been busy. Disconnecting then
 * would needlessly fail an export or a solver's run. But if the shard answers a new connection and stays silent on this
 * one, then this one is dead or leads to the shard's former address.
 */
export class Watchdog {
  private readonly stopping = new AbortController();
  private readonly silence = setTimeout(() => void this.investigate(), SUSPECT_AFTER_MS).unref();
  private readonly startedAt = performance.now();
  private signsOfLife = 0;
  private isInvestigating = false;

  constructor(private readonly connection: WatchedConnection) {}

  recordActivity(): void {
    this.signsOfLife++;
    if (!this.stopping.signal.aborted) this.silence.refresh();
  }

  stop(): void {
    clearTimeout(this.silence);
    this.stopping.abort();
  }

  private async investigate(): Promise<void> {
    if (this.isInvestigating) return;
    this.isInvestigating = true;
    const cause = await this.findFault();
    this.isInvestigating = false;
    if (cause) this.connection.abandon(cause);
    else this.recordActivity();
  }

  /** Returns the reason to abandon the connection, or undefined once it is active again. */
  private async findFault(): Promise<string | undefined> {
    const { connection, signsOfLife } = this;
    const { signal } = this.stopping;
    for (;;) {
      const bytesBefore = connection.bytesRead();
      const isShardThere = await connection.probe(signal);
      await sleep(isShardThere ? GRACE_MS : RETRY_MS, signal);
      if (signal.aborted || this.signsOfLife > signsOfLife) return undefined;
      // Heartbeats queue behind a large reply.
      if (signsOfLife > 0 && connection.bytesRead() - bytesBefore >= PROGRESS_BYTES) return undefined;
      if (isShardThere) return 'its connection has gone silent, though a new one is answered';
      if (signsOfLife === 0 && performance.now() - this.startedAt >= CONNECT_MS)
        return `no connection was made in ${CONNECT_MS / 1000} s`;
    }
  }
}
