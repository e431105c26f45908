// Installs the programs that Debian lacks, from conda-forge, into .cache/tools.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';

const HOME = join(import.meta.dirname, '../../.cache/tools');
export const TOOLS = join(HOME, 'bin');
/** The package of each program. */
const PACKAGES = {
  grpcurl: 'grpcurl',
  'docker-compose': 'docker-compose',
  kubectl: 'kubernetes-client',
  helm: 'kubernetes-helm',
  'kube-apiserver': 'kubernetes-server',
  etcd: 'etcd',
  minio: 'minio-server',
};

function installTools() {
  const missing = Object.keys(PACKAGES).filter((program) => !existsSync(join(TOOLS, program)));
  if (missing.length === 0) return;
  const action = existsSync(join(HOME, 'conda-meta')) ? 'install' : 'create';
  const packages = missing.map((program) => PACKAGES[program]);
  const args = [action, '--yes', '--quiet', '--prefix', HOME, '--channel', 'conda-forge', ...packages];
  execFileSync('micromamba', args, { stdio: 'inherit' });
}

if (process.argv[1] === import.meta.filename) installTools();
