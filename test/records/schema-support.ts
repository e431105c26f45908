import { parsePipeline } from '../../src/app/settings/parse.js';
import { loadDecoders } from '../../src/records/decoders.js';
import { memoryLog, recordsOf } from './support.js';

/** The decoders of a pipeline that reads these topics, or a file if there are none. */
export async function readerOf(input, topics = []) {
  const source = topics.length > 0 ? { kafka: { brokers: '127.0.0.1:9', topic: topics } } : { files: ['-'] };
  const config = parsePipeline({ source, input }, 'the test');
  const log = memoryLog();
  const decoders = await loadDecoders(config.input, log);
  const prepare = (records) => decoders.prepare?.(recordsOf({ format: decoders.format }, records));
  const decode = (record) => JSON.parse(decoders.decode(Buffer.from(record)));
  /** Reads one batch, and returns each record's data or the error that rejects it. */
  async function read(records) {
    await prepare(records);
    return records.map((record) => {
      try {
        return decode(record);
      } catch (error) {
        return error;
      }
    });
  }
  return { config, log, decoders, prepare, decode, read };
}

/** Returns a function that decodes one record. */
export async function decoderFor(input, topics?) {
  const { prepare, decode } = await readerOf(input, topics);
  return async (record) => {
    await prepare([record]);
    return decode(record);
  };
}
