/** Collects what must be closed when a piece of work ends, whether it succeeds or fails. */
export class CleanupScope {
  private readonly cleanups: (() => unknown)[] = [];

  onClose(cleanup: () => unknown): void {
    this.cleanups.push(cleanup);
  }

  /** Registers a resource for closing, and returns it. */
  own<Resource extends { close?(): unknown } | undefined>(resource: Resource): Resource {
    this.onClose(() => resource?.close?.());
    return resource;
  }

  /** Runs every cleanup, the newest first, because a later resource may depend on an earlier one. */
  async close(): Promise<void> {
    for (let cleanup = this.cleanups.pop(); cleanup; cleanup = this.cleanups.pop()) {
      try {
        await cleanup();
      } catch {
        // The work has already succeeded or failed. This error must neither hide that result nor skip other cleanups.
      }
    }
  }
}
