import type { CheckpointStore } from '../checkpoints/folder.js';

/** Whether an operator has paused learning. It is stored beside the checkpoints, so that it outlasts a restart. */
export class PauseSwitch {
  isPaused = false;
  private lastChange: Promise<unknown> = Promise.resolve();

  constructor(private readonly store: CheckpointStore | undefined) {}

  async restore(): Promise<void> {
    this.isPaused = (await this.store?.isPaused()) ?? false;
  }

  set(isPaused: boolean): Promise<void> {
    return this.enqueue(async () => {
      await this.store?.setPaused(isPaused);
      this.isPaused = isPaused;
    });
  }

  /** Stores a pause again if someone has deleted it with the state folder. */
  saveIfMissing(): Promise<void> {
    return this.enqueue(async () => {
      if (this.isPaused && !(await this.store?.isPaused())) await this.store?.setPaused(true);
    });
  }

  /** Changes run one at a time, so that a repair cannot undo a resume. */
  private enqueue(change: () => Promise<void>): Promise<void> {
    const done = this.lastChange.then(change);
    this.lastChange = done.catch(() => {});
    return done;
  }
}
