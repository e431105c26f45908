import type { Flags } from '../../../base/process.js';
import { sendCommand } from '../command-client.js';

export default function release([target]: [string | undefined], flags: Flags): Promise<void> {
  return sendCommand('release', target, flags);
}
