// Installs the programs that Debian lacks, from conda-forge, into .cache/tools.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';

const HOME = join(import.meta.dirname, '../../.cache/tools');
export const TOOLS = join(HOME, 'bin');
const PACKAGES = { grpcurl: 'grpcurl', kubectl: 'kubernetes-client', 'docker-compose': 'docker-compose' };

function installTools() {
  if (Object.keys(PACKAGES).every((program) => existsSync(join(TOOLS, program)))) return;
  const args = ['create', '--yes', '--quiet', '--prefix', HOME, '--channel', 'conda-forge', ...Object.values(PACKAGES)];
  execFileSync('micromamba', args, { stdio: 'inherit' });
}

if (process.argv[1] === import.meta.filename) installTools();
