// `npm run bench [-- NAME...]`, where a name is one of BENCHMARKS. Run it while nothing else uses the machine.

import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { accuracy } from './accuracy.mjs';
import { challengers } from './challengers.mjs';
import { darlin } from './darlin.mjs';
import { decisions } from './decisions.mjs';
import { evaluation } from './evaluation.mjs';
import { expressions } from './expressions.mjs';
import { factors } from './factors.mjs';
import { history } from './history.mjs';
import { labelJoin } from './join.mjs';
import { kafka, kafkaEvents } from './kafka.mjs';
import { progress } from './measure.mjs';

import { memory } from './memory.mjs';
import { nomad } from './nomad.mjs';
import { parquet } from './parquet.mjs';
import { serving } from './serving.mjs';
import { files, scaling } from './speed.mjs';
import { trees } from './trees.mjs';

const BENCHMARKS = {
  files,
  scaling,
  parquet,
  accuracy,
  factors,
  kafka,
  events: kafkaEvents,
  memory,
  serving,
  darlin,
  nomad,
  trees,
  challengers,
  evaluation,
  join: labelJoin,
  expressions,
  history,
  decisions,
};
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BENCHMARKS);
if (!chosen.every((name) => name in BENCHMARKS)) {
  console.error(`Choose from ${Object.keys(BENCHMARKS).join(', ')}.`);
  process.exit(2);
}
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
console.log(`${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}`);
for (const name of chosen) {
  const folder = mkdtempSync(join(tmpdir(), 'freshet-bench-'));
  const remove = () => rmSync(folder, { recursive: true, force: true });
  process.on('exit', remove);
  progress(`the ${name} benchmark`);
  await BENCHMARKS[name](folder);
  remove();
}
