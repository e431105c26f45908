// Installs and builds whatever is missing or stale, so that every npm script works on a fresh clone.
// It runs before any dependency exists, so it uses Node alone.
import { spawnSync } from 'node:child_process';
import { readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const root = join(import.meta.dirname, '..', '..');
const stamp = 'dist/.built';
const modified = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** A command without `args` is a line for the shell, which Windows needs to find npm. */
function run(command, args = []) {
  // Standard output stays clean for the job that follows.
  const { status } = spawnSync(command, args, { cwd: root, stdio: ['ignore', 2, 2], shell: args.length === 0 });
  if (status !== 0) process.exit(status ?? 1);
}

const hasTools = modified('node_modules/esbuild') > 0;
const isCurrent = modified('node_modules/.package-lock.json') >= modified('package-lock.json');
// With --no-install the caller is npm, whose own install must not be replaced. But `npm pack` and `npm link` bring
// no build tools. Their flags reach this npm through the environment, so it overrides them.
if (!hasTools || !(isCurrent || process.argv.includes('--no-install'))) {
  run('npm ci --include=dev --ignore-scripts --no-audit --no-fund --global=false --dry-run=false --prefix=.');
}

const inputs = [
  'package.json',
  'tsconfig.json',
  // Some dependencies are bundled.
  'package-lock.json',
  ...readdirSync(join(root, 'src'), { recursive: true }).map((name) => join('src', name)),
];
const isStale = inputs.some((path) => modified(path) > modified(stamp));
if (process.argv.includes('--force') || isStale) {
  rmSync(join(root, 'dist'), { recursive: true, force: true });
  run(process.execPath, ['src/build/build.mjs']);
  writeFileSync(join(root, stamp), '');
}
