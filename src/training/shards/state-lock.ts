import { InUse, type Lock, lockFolder, waitForLock } from '../../base/lock.js';
import type { Log } from '../../base/log.js';
import type { PipelineConfig } from '../settings/pipeline.js';

/**
 * Locks a pipeline's state folder. In a rolling update, the old trainer is still running when the new one starts. A
 * service on a topic therefore waits for the folder for as long as its consumer group would wait for a member. Without
 * `stop` there is no wait.
 */
export async function lockState(folder: string, config: PipelineConfig, log: Log, stop?: AbortSignal): Promise<Lock> {
  const { kafka } = config.source;
  if (!kafka || !stop) return lockFolder(folder);
  const onWait = (): void => log.info('Waiting for another trainer to release the state folder', { folder });
  try {
    const lock = await waitForLock(() => lockFolder(folder), {
      milliseconds: kafka.groupTimeout,
      signal: stop,
      onWait,
    });
    log.info(`State is kept in ${folder}`);
    return lock;
  } catch (error) {
    if (!(error instanceof InUse)) throw error;
    throw new InUse(
      `${folder} is in use by another trainer. Embedded shards belong to one trainer, so stop that one, or give both ` +
        'the same shard processes in shards.addresses.',
    );
  }
}
