import { readFileSync } from 'node:fs';
import { parsePipeline } from '../../../../src/app/settings/parse.js';
import { FileSource } from '../../../../src/connectors/files/source.js';
import { loadDecoders } from '../../../../src/records/decoders.js';
import { Parser } from '../../../../src/records/parser.js';
import { infer } from '../../../../src/training/negotiation/spec.js';
import { memoryLog, recordsOf, rowsOf } from '../../../records/support.js';

export const { signal } = new AbortController();

export const jsonRecords = (path) =>
  readFileSync(path, 'utf8')
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));

export const linesIn = ({ bytes, spans }) =>
  Array.from({ length: spans.count }, (_, row) =>
    Buffer.from(bytes.subarray(spans.starts[row], spans.ends[row])).toString(),
  );

/** Opens files as `train` does, with some sections of a pipeline. */
export async function open(files, sections = {}) {
  const config = parsePipeline({ source: { files: [files].flat() }, ...sections }, 'the test');
  const log = memoryLog();
  const decoders = await loadDecoders(config.input, log);
  const options = { input: config.input, epochs: 1, decodedFormat: decoders.format, settings: config, log };
  const source = await FileSource.open(config.source.files, options);
  return {
    source,
    log,
    inferSpec: async () => (await infer({ config, source, decoders, log }, signal)).spec,
    /** With a spec, these are the records that learning gets. */
    async lines(spec?) {
      const lines = [];
      for await (const piece of source.readAll(signal, spec)) lines.push(...linesIn(piece));
      return lines;
    },
  };
}

export const linesOf = async (files, sections?) => (await open(files, sections)).lines();
export const recordsIn = async (files, sections?) => (await linesOf(files, sections)).map((line) => JSON.parse(line));

/** Infers a spec from some files, and returns their features and their bad records under it. */
export async function featuresOf(files, sections?) {
  const opened = await open(files, sections);
  const spec = await opened.inferSpec();
  const parser = new Parser(spec, 'learn');
  const { rejected } = parser.parse(recordsOf({ format: 'json' }, await opened.lines(spec)));
  return { rows: rowsOf(parser), rejected };
}
