import { parsePipeline } from '../../../src/app/settings/parse.js';
import { files as connector } from '../../../src/connectors/files/index.js';
import { loadDecoders } from '../../../src/records/decoders.js';
import { Coverage, position, toRange } from '../../../src/records/stream/ranges.js';
import { infer } from '../../../src/training/negotiation/spec.js';
import { memoryLog, seeded } from '../../records/support.js';

/** A table with one row for each label. Each row has its own number, counted from `first`. */
export const tableOf = (labels, first = 0) =>
  `label,row\n${labels.map((label, row) => `${label},r${first + row}\n`).join('')}`;

export const repeated = (label, count) => Array(count).fill(label);

/** Labels that are 1 with the probability that `rateAt` gives for a place from 0 to 1. */
export function drawn(count, rateAt, seed = 1) {
  const random = seeded(seed);
  return Array.from({ length: count }, (_, row) => Number(random() < rateAt(row / count)));
}

/** Keeps partitions and positions as a shard does, over any number of runs. */
export class State {
  partitions = new Map();
  applied = new Coverage();

  place(partition) {
    this.partitions.set(partition.name, partition);
    this.applied.forget(partition.name);
    this.applied.add([toRange(partition.name, 0n, position(partition.origin))]);
  }

  /** Reads files as a trainer does, and returns the rows that are new. It stops after `maxRows`, or in the next piece. */
  async learn(files, { maxRows = Infinity, keepsOrderFor, seekTo, ...settings } = {}) {
    const config = parsePipeline({ source: { files }, ...settings }, 'a test');
    const log = memoryLog();
    const { signal } = new AbortController();
    const source = await connector.open({ config, decodedFormat: undefined, log, keepsOrderFor });
    const resume = async (partitions) =>
      partitions.map((partition) => {
        if (!this.partitions.has(partition.name)) this.place(partition);
        if (partition.content) this.partitions.set(partition.name, structuredClone(partition));
        return this.applied.of(partition.name).watermark;
      });
    const stored = async () => structuredClone([...this.partitions.values()]);
    const rows = [];
    try {
      if (seekTo) for (const partition of await source.locate(seekTo)) this.place(partition);
      const decoders = await loadDecoders(config.input, log);
      this.spec ??= (await infer({ config, source, decoders, log }, signal)).spec;
      for await (const { partition, bytes, spans, start, end } of source.read({
        spec: this.spec,
        resume,
        stored,
        signal,
      })) {
        const held = this.applied.of(partition);
        const text = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
        for (let row = 0; row < spans.count; row++)
          if (!held.has(position(spans.offsets[row])))
            rows.push(text.toString('utf8', spans.starts[row], spans.ends[row]));
        this.applied.add([toRange(partition, start, end)]);
        if (rows.length >= maxRows) break;
      }
    } finally {
      await source.close();
    }
    return { rows, spec: this.spec, isShuffled: log.lines.some((line) => /so the rows are shuffled/.test(line)) };
  }
}

export const learn = (files, settings?) => new State().learn(files, settings);
