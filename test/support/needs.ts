import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { whyNoBroker } from './kafka/broker.mjs';
import { PYTHON } from './peers.mjs';

export const dataFile = (name) => resolve(process.env.FRESHET_DATA ?? '', name);

const PYTHON_MODULES = {
  vw: 'vowpalwabbit',
  pandas: 'pandas',
  'parquet-writers': 'pyarrow, duckdb, pandas',
  'scikit-learn': 'sklearn',
  'confluent-kafka': 'confluent_kafka',
  'confluent-serializers': 'fastavro, google.type, httpx2',
};

/** Finding a module takes milliseconds, where importing it can take seconds. */
function hasPythonModules(names) {
  const check = 'import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))';
  return spawnSync(PYTHON, ['-c', check, ...names.split(', ')]).status === 0;
}

function whyMissing(part) {
  if (part === 'data')
    return existsSync(dataFile('criteo.tsv.gz')) ? undefined : 'FRESHET_DATA does not name the folder of public data';
  if (part === 'broker') return process.env.KAFKA_BROKERS ? undefined : (whyNoBroker() ?? 'no broker was started');
  if (part === 'own broker') return whyNoBroker();
  if (part in PYTHON_MODULES)
    return hasPythonModules(PYTHON_MODULES[part])
      ? undefined
      : `Python's ${PYTHON_MODULES[part]} is not installed (see docs/contributing.md)`;
  return spawnSync('sh', ['-c', 'command -v "$0"', part]).status === 0 ? undefined : `${part} is not installed`;
}

/** Most checks start a program, so each part is checked once for a file. */
const answers = new Map();

function whyMissingOnce(part) {
  if (!answers.has(part)) answers.set(part, whyMissing(part));
  return answers.get(part);
}

export const vwPython = () => PYTHON;

/**
 * Skips a test, saying why, unless it has these parts: 'data', 'broker' (the shared one), 'own broker', 'vw',
 * 'confluent-kafka', or the name of a program. In CI a missing part fails the test.
 */
export function needs(context, ...parts) {
  const problem = parts.map(whyMissingOnce).find(Boolean);
  if (problem && process.env.CI) throw new Error(`${problem}, and CI must run every test`);
  if (problem) context.skip(problem);
}
