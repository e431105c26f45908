// Installs the peers that tests and benchmarks compare with, from PyPI, into .cache/peers.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';

const HOME = join(import.meta.dirname, '../../.cache/peers');
export const PYTHON = join(HOME, 'bin/python');

/** The folder of the .proto files of google.type, as Google publishes them. */
export const googleTypes = () =>
  execFileSync(PYTHON, ['-c', 'import google.type as t; print(list(t.__path__)[0])'], { encoding: 'utf8' }).trim();

const PEERS = [
  'vowpalwabbit==9.11.9',
  'confluent-kafka[avro,json,protobuf]==2.16.1',
  'pyarrow==27.0.0',
  'duckdb==2.0.1',
  'pandas==3.1.2',
  'scikit-learn==1.9.1',
];

export function installPeers() {
  const modules = 'vowpalwabbit, confluent_kafka, fastavro, google.type, httpx2, pyarrow, duckdb, pandas, sklearn';
  if (spawnSync(PYTHON, ['-c', `import ${modules}`]).status === 0) return;
  if (!existsSync(PYTHON)) execFileSync('python3', ['-m', 'venv', HOME], { stdio: 'inherit' });
  execFileSync(PYTHON, ['-m', 'pip', 'install', '--quiet', ...PEERS], { stdio: 'inherit' });
}

if (process.argv[1] === import.meta.filename) installPeers();

/** By their modules. Only benchmarks need these, so CI goes without them. */
const BENCH_PEERS = {
  lightgbm: 'lightgbm==4.6.0',
  xgboost: 'xgboost-cpu==3.2.0',
  river: 'river==0.27.0',
};

export function installBenchPeers(...modules) {
  if (spawnSync(PYTHON, ['-c', `import ${modules}`]).status === 0) return;
  if (!existsSync(PYTHON)) execFileSync('python3', ['-m', 'venv', HOME], { stdio: 'inherit' });
  execFileSync(PYTHON, ['-m', 'pip', 'install', '--quiet', ...modules.map((name) => BENCH_PEERS[name])], {
    stdio: 'inherit',
  });
}

/**
 * Compiles LIBMF, and gives its folder, or undefined if that fails. Its Python package leaves out the vector instructions
 * that its own makefile offers, and is several times slower without them.
 */
export function installLibmf() {
  const folder = join(HOME, 'libmf-simd');
  if (existsSync(join(folder, 'libmf'))) return folder;
  const CPPFLAGS = `-O3 -march=native ${process.arch === 'x64' ? '-DUSEAVX' : ''}`;
  const flags = ['--quiet', '--no-deps', '--no-cache-dir', '--no-binary', 'libmf', '--use-pep517', '--target', folder];
  const options = { stdio: 'inherit', env: { ...process.env, CPPFLAGS } };
  return spawnSync(PYTHON, ['-m', 'pip', 'install', ...flags, 'libmf==0.9.2'], options).status === 0
    ? folder
    : undefined;
}
