import type { Log } from '../../../base/log.js';
import type { Flags } from '../../../base/process.js';
import { loadConfig } from '../../settings/load.js';
import { learn } from './train.js';

export default async function run([pipeline]: [string], flags: Flags, log: Log): Promise<void> {
  await learn(await loadConfig(pipeline, flags), flags, log, true);
}
