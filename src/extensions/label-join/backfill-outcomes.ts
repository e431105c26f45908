import { FreshetError } from '../../base/errors.js';
import type { LoadedDecoders } from '../../records/decoders.js';
import { KeyTimeReader, VALID } from '../../records/key-time/reader.js';
import type { InputConfig } from '../../records/settings.js';
import { openFiles } from '../../training/interfaces/connector.js';
import type { JoinContext, OutcomeFiles } from './context.js';

async function hasOutcomes({ set, keyReader }: OutcomeFiles, signal: AbortSignal): Promise<boolean> {
  try {
    for await (const piece of set.readAll(signal)) {
      if (piece.spans.count === 0) continue;
      await keyReader.read(piece);
      return keyReader.statuses.subarray(0, piece.spans.count).includes(VALID);
    }
  } catch (error) {
    if (!(error instanceof FreshetError)) throw error;
  }
  return false;
}

/** `outcomes.input` describes the topic. The files may be a dump of it, or have a format of their own. */
export async function openOutcomeFiles(
  paths: string[],
  input: InputConfig,
  decoders: LoadedDecoders,
  { keyReaders, log }: JoinContext,
  signal: AbortSignal,
): Promise<OutcomeFiles> {
  const isDump = decoders.format === 'module' || input.columns !== undefined;
  if (isDump) {
    const set = await openFiles(paths, { input, epochs: 1, decodedFormat: decoders.format, log });
    const likeTopic = { set, keyReader: keyReaders.outcomes };
    if (await hasOutcomes(likeTopic, signal)) return likeTopic;
    await set.close();
  }
  const ofTopic = { columns: undefined, delimiter: undefined, schema: undefined, registry: undefined };
  const detected: InputConfig = { ...input, ...ofTopic, format: 'auto' };
  return {
    set: await openFiles(paths, { input: detected, epochs: 1, decodedFormat: undefined, log }),
    keyReader: new KeyTimeReader(keyReaders.outcomes.settings, { filter: decoders.filter }),
  };
}
