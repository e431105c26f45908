import { sendCommand } from '../command-client.js';
import type { Flags } from '../settings.js';

export default function skip([target]: [string | undefined], flags: Flags): Promise<void> {
  return sendCommand('skip', target, flags);
}
