import { sendCommand } from '../command-client.js';
import type { Flags } from '../settings.js';

export default function pause([target]: [string | undefined], flags: Flags): Promise<void> {
  return sendCommand('pause', target, flags);
}
