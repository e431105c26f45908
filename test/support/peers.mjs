// Installs the peers that tests and benchmarks compare with, from PyPI, into .cache/peers.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';

const HOME = join(import.meta.dirname, '../../.cache/peers');
export const PYTHON = join(HOME, 'bin/python');

export function installPeers() {
  if (spawnSync(PYTHON, ['-c', 'import vowpalwabbit, confluent_kafka, kubernetes_validate']).status === 0) return;
  if (!existsSync(PYTHON)) execFileSync('python3', ['-m', 'venv', HOME], { stdio: 'inherit' });
  execFileSync(
    PYTHON,
    [
      '-m',
      'pip',
      'install',
      '--quiet',
      'vowpalwabbit==9.11.9',
      'confluent-kafka==2.16.1',
      'kubernetes-validate==1.37.0',
    ],
    {
      stdio: 'inherit',
    },
  );
}

if (process.argv[1] === import.meta.filename) installPeers();

/** By their modules. Only benchmarks need these, so CI goes without them. */
const BENCH_PEERS = {
  lightgbm: 'lightgbm==4.6.0',
  xgboost: 'xgboost-cpu==3.2.0',
  surprise: 'scikit-surprise==1.1.5',
  libmf: 'libmf==0.9.2',
  river: 'river==0.27.0',
};

export function installBenchPeers(...modules) {
  if (spawnSync(PYTHON, ['-c', `import ${modules}`]).status === 0) return;
  if (!existsSync(PYTHON)) execFileSync('python3', ['-m', 'venv', HOME], { stdio: 'inherit' });
  execFileSync(PYTHON, ['-m', 'pip', 'install', '--quiet', ...modules.map((name) => BENCH_PEERS[name])], {
    stdio: 'inherit',
  });
}
