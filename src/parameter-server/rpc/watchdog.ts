import { sleep } from '../../base/waiting.js';
import { HEARTBEAT_MS, PROGRESS_BYTES } from './heartbeats.js';

const SUSPECT_AFTER_MS = 2.5 * HEARTBEAT_MS;
/** A shard that has only just woken needs a heartbeat, its echo and another heartbeat to show it. */
const GRACE_MS = 1.5 * HEARTBEAT_MS;
const RETRY_MS = 500;
/** grpc-js has no such limit, and the system tries an address that swallows packets for over two minutes. */
const CONNECT_MS = 10_000;

export interface WatchedConnection {
  bytesRead(): number;
  /** Whether the shard's address, resolved anew, answers on a connection of its own. It gives up within seconds. */
  probe(signal: AbortSignal): Promise<boolean>;
  abandon(cause: string): void;
}

/**
 * Abandons a connection that has gone silent, as soon as a new one would do better.
 *
 * Silence alone proves little: the shard may be paused, or this thread may have been too busy to listen. To hang up then
 * would fail an export or a solver's run for nothing. But if the shard answers a new connection and stays silent on this
 * one, then this one is dead, or leads to where the shard no longer is.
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

  /** Gives undefined once the connection shows life again. */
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
