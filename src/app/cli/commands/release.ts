import { sendCommand } from '../command-client.js';
import type { Flags } from '../settings.js';

export default function release([target]: [string | undefined], flags: Flags): Promise<void> {
  return sendCommand('release', target, flags);
}
