import { sendCommand } from '../command-client.js';
import type { Flags } from '../settings.js';

export default function promote([model, target]: [string, string | undefined], flags: Flags): Promise<void> {
  return sendCommand('promote', target, flags, { model });
}
