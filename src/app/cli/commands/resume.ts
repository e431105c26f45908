import { sendCommand } from '../command-client.js';
import type { Flags } from '../settings.js';

export default function resume([target]: [string | undefined], flags: Flags): Promise<void> {
  return sendCommand('resume', target, flags);
}
