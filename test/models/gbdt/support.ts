import { parsePipeline } from '../../../src/app/settings/parse.js';
import { inferSpec } from '../../../src/learning/inference/infer.js';
import { readModel } from '../../../src/learning/model-file.js';
import { createExchangeBuffers } from '../../../src/models/gbdt/solver/collective.js';
import { ForestBuilder } from '../../../src/models/gbdt/solver/forest-builder.js';
import { objectiveOf } from '../../../src/models/gbdt/solver/objective.js';
import { maxMessageBytes } from '../../../src/models/gbdt/solver/parallelism.js';
import { treeSettingsOf } from '../../../src/models/gbdt/solver/settings.js';
import { createWorker } from '../../../src/models/gbdt/solver/worker.js';
import { createRun } from '../../../src/training/create-run.js';
import { scratch } from '../../support/cli.js';
import { seededRandom } from '../../support/statistics.js';

export const set = (settings) => Object.entries(settings).flatMap(([path, value]) => ['--set', `${path}=${value}`]);
export const forestOf = async (path) => (await readModel(path)).spec.forest;
export const jsonLines = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join('');

export function recordsOf(rows) {
  const lines = rows.map((row) => Buffer.from(JSON.stringify(row)));
  let end = 0;
  const ends = Int32Array.from(lines, ({ length }) => {
    end += length;
    return end;
  });
  const starts = ends.map((at, index) => at - lines[index].length);
  return { layout: { format: 'json' }, bytes: Buffer.concat(lines), count: rows.length, starts, ends };
}

/** Runs one worker's steps on this thread, which is far quicker than a full run. Returns the model and each round's result. */
export async function fitInline(rows, model, input = {}) {
  const config = parsePipeline(
    { source: { files: ['none'] }, input: { label: 'y', ...input }, model: { type: 'gbdt', ...model } },
    'a test',
  );
  const records = recordsOf(rows);
  const settings = treeSettingsOf(config);
  const { spec } = inferSpec(records, config, {}, false);
  const worker = createWorker({ spec, settings, index: 0, minRowsToName: 1 }, {}, () => {});
  const { chunks } = await worker.read({ records, isTraining: true });
  const objective = objectiveOf(spec.loss, [worker.summarize(chunks)], true);
  const { plan, dictionary } = worker.plan([worker.keyStats()]);
  const sketches = [worker.sketch({ plan, chunks, rows: { from: 0, to: rows.length }, firstRow: 0 })];
  const bins = worker.cut({ plan, sketches });
  const data = { training: chunks, validation: [], allRows: rows.length, firstRow: 0 };
  worker.load({
    problem: { ...data, settings, objective, plan, bins, parallelism: 'feature', memoryLimit: Infinity },
    buffers: createExchangeBuffers(
      1,
      { from: 0, to: 1 },
      maxMessageBytes(bins, rows.length, 'feature', settings.maxLeaves),
    ),
  });
  const builder = new ForestBuilder({ base: objective.base, features: [], trees: [] }, plan, bins, dictionary, []);
  const rounds = Array.from({ length: model.rounds }, (_, round) => worker.round({ round, measuresTraining: true }));
  for (const tree of rounds.flatMap(({ trees }) => trees)) builder.add(tree);
  const { forest } = builder;
  return { name: 'test', examples: rows.length, spec: { ...spec, forest }, blocks: [], forest, rounds };
}

/** Starts a full run, with threads, in this process. Returns the summary, the forest and the log. */
export async function run(files, { model, ...settings }, { test, out = scratch()('model') } = {}) {
  const lines = [];
  const log = Object.fromEntries(
    ['debug', 'info', 'warn', 'error'].map((level) => [level, (line) => lines.push(line)]),
  );
  const config = parsePipeline(
    { source: { files }, training: { workers: 1 }, model: { type: 'gbdt', ...model }, ...settings },
    'a test',
  );
  const summary = await (await createRun(config, { out, test, log, stop: new AbortController().signal })).run();
  return { ...summary, out, forest: await forestOf(out), log: lines.join('\n') };
}

/** Rows with missing numbers, a category, a list of words, and a copy of `a` whose splits tie with those of `a`. */
export function mixedRows(count, seed = 1) {
  const random = seededRandom(seed);
  const pick = (choices) => Math.floor(random() * choices);
  return Array.from({ length: count }, () => {
    const a = pick(1000) / 8 + 0.5;
    const b = random() < 0.2 ? undefined : pick(50) / 4 - 5;
    const colour = pick(9);
    const tags = Array.from({ length: 3 }, () => `t${pick(40)}`);
    const logit = (a > 60 === (b ?? 9) > 2 ? 1.5 : -1.5) + (colour % 3) - 1 + (tags.includes('t7') ? 2 : 0);
    const y = Number(random() < 1 / (1 + Math.exp(-logit)));
    return { y, a, twin: a, b, noise: pick(1e4) / 7, colour: `c${colour}`, tags, w: 1 + pick(4) / 3 };
  });
}

/** Whether a row goes left, by the names in the stored model. It shares no code with the product's walk. */
export function goesLeft({ features }, node, row) {
  const { name, categories } = features[node.feature];
  if (categories) return node.categories.some((at) => categories[at].name === `${name}=${row[name]}`);
  const [column, word] = name.split('=');
  const value = word ? row[column].filter((one) => one === word).length || undefined : row[name];
  return value === undefined ? node.missingLeft === true : Math.fround(value) <= Math.fround(node.threshold);
}

export function leafOf(forest, tree, row) {
  let at = 0;
  while (tree[at].feature !== undefined) at = tree[at].left + (goesLeft(forest, tree[at], row) ? 0 : 1);
  return at;
}

/** A row's score for each class after some trees. */
export function scoresOf(forest, row, trees = forest.trees.length) {
  const scores = [...forest.base];
  for (const [at, tree] of forest.trees.slice(0, trees).entries())
    scores[at % scores.length] += tree[leafOf(forest, tree, row)].value;
  return scores;
}

export const sigmoid = (score) => 1 / (1 + Math.exp(-score));
export const sum = (items, of = (item) => item) => items.reduce((total, item) => total + of(item), 0);
export const logLoss = (forest, rows, trees?) =>
  sum(rows, (row) => -Math.log(sigmoid((2 * row.y - 1) * scoresOf(forest, row, trees)[0]))) / rows.length;
