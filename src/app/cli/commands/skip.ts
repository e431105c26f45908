import type { Flags } from '../../../base/process.js';
import { sendCommand } from '../command-client.js';

export default function skip([target]: [string | undefined], flags: Flags): Promise<void> {
  return sendCommand('skip', target, flags);
}
