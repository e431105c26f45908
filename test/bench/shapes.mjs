// The shapes of data on which speed is measured. Each is written for Freshet, and as VW text for Vowpal Wabbit.
import { closeSync, existsSync, openSync, readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { EVENT_HEADER, effectOf, eventAsCsv, eventAsVw, events, seededRandom, skewedIndex } from './events.mjs';
import { freshet } from './measure.mjs';

/** Of the comparisons with Vowpal Wabbit. BENCH_ROWS sets another count, for a quick look. */
export const SPEED_ROWS = Number(process.env.BENCH_ROWS ?? 2_000_000);

const CRITEO_NUMBERS = 13;
const VOCABULARY = 50_000;

/** Writes a line for each item, unless another shape has written the file already. */
export function writeLines(file, items, lineOf = String, header = undefined) {
  if (existsSync(file)) return file;
  const descriptor = openSync(file, 'w');
  let text = header ? `${header}\n` : '';
  for (const item of items) {
    text += `${lineOf(item)}\n`;
    if (text.length < 1 << 16) continue;
    writeSync(descriptor, text);
    text = '';
  }
  writeSync(descriptor, text);
  closeSync(descriptor);
  return file;
}

export async function writeClicks(folder, format, rows) {
  const file = join(folder, `clicks.${format}`);
  await freshet('produce', '--simulate', '--fields', 39, '--examples', rows, '--format', format, '--out', file).ended;
  return file;
}

function* repeated(lines, count) {
  for (let index = 0; index < count; index++) yield lines[index % lines.length];
}

function criteoAsVw(line) {
  const [label, ...cells] = line.split('\t');
  const features = cells.map((cell, at) => cell && (at < CRITEO_NUMBERS ? ` I${at}:${cell}` : ` C${at}=${cell}`));
  const numbers = features.slice(0, CRITEO_NUMBERS).join('');
  return `${label === '1' ? 1 : -1} |i${numbers} |c${features.slice(CRITEO_NUMBERS).join('')}`;
}

/** Yields the label and the `index:value` pairs of short texts, with weights such as TF-IDF gives. */
function* documents(count) {
  const random = seededRandom(7);
  for (let index = 0; index < count; index++) {
    const drawn = Array.from({ length: 10 + Math.floor(random() * 50) }, () => 1 + skewedIndex(random, VOCABULARY));
    const words = Int32Array.from(new Set(drawn)).sort();
    let margin = 0;
    let pairs = '';
    for (const word of words) {
      const value = (1 + Math.floor(random() * 400_000)) / 1e6;
      margin += 4 * value * effectOf(word);
      pairs += ` ${word}:${value}`;
    }
    yield { label: random() < 1 / (1 + Math.exp(-margin)) ? 1 : -1, pairs };
  }
}

const writeVwEvents = (folder, rows) => writeLines(join(folder, 'events.vw'), events(rows), eventAsVw);

/**
 * `write(folder, rows)` returns Freshet's `file` and VW's `vwFile`. `flags` and `vwFlags` ask both for the same model.
 * `target` is the multiple of VW's rate that `ftrl` must reach, and `defaultTarget` that of the default optimiser.
 */
export const SHAPES = {
  categories: {
    title: '39 categorical fields, VW text',
    target: 4,
    defaultTarget: 2.7,
    async write(folder, rows) {
      const file = await writeClicks(folder, 'vw', rows);
      return { file, vwFile: file };
    },
  },
  criteo: {
    title: 'Criteo rows, repeated',
    target: 3,
    needsData: true,
    write(folder, rows) {
      const text = String(gunzipSync(readFileSync(join(process.env.FRESHET_DATA, 'criteo.tsv.gz'))));
      const lines = text.split('\n').filter(Boolean);
      return {
        file: writeLines(join(folder, 'criteo.tsv'), repeated(lines, rows)),
        vwFile: writeLines(join(folder, 'criteo.vw'), repeated(lines.map(criteoAsVw), rows)),
      };
    },
  },
  json: {
    title: 'events, nested JSON',
    target: 2,
    write: (folder, rows) => ({
      file: writeLines(join(folder, 'events.jsonl'), events(rows), JSON.stringify),
      vwFile: writeVwEvents(folder, rows),
    }),
  },
  csv: {
    title: 'events, quoted CSV',
    write: (folder, rows) => ({
      file: writeLines(join(folder, 'events.csv'), events(rows), eventAsCsv, EVENT_HEADER),
      vwFile: writeVwEvents(folder, rows),
    }),
  },
  crosses: {
    title: 'events, VW text with values and two crosses',
    target: 2.5,
    flags: ['--set', 'input.crosses=[[user, item], [device, tags]]'],
    vwFlags: ['-q', 'ui', '-q', 'dt'],
    write(folder, rows) {
      const file = writeVwEvents(folder, rows);
      return { file, vwFile: file };
    },
  },
  libsvm: {
    title: 'texts, LIBSVM with values',
    write: (folder, rows) => ({
      file: writeLines(join(folder, 'texts.libsvm'), documents(rows), ({ label, pairs }) => label + pairs),
      vwFile: writeLines(join(folder, 'texts.vw'), documents(rows), ({ label, pairs }) => `${label} |f${pairs}`),
    }),
  },
};
