import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { globSync } from 'tinyglobby';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

const root = join(import.meta.dirname, '..');

/** Slowest first, so that the run does not end with one long file and an idle core. Unit tests come last. */
const SLOW = [
  /chaos|leaders|simulation|image|compose/,
  /\/(history|backfill|label-join|recovery|safety)\/|tutorials|package|accuracy|commands|reconnect/,
  /\/(kafka|deploy|serving|cli|guard|challengers|status-page|decisions)\//,
  /./,
];
const rankOf = ({ moduleId }) =>
  moduleId.endsWith('.unit.test.ts') ? SLOW.length : SLOW.findIndex((one) => one.test(moduleId.slice(root.length)));

class SlowFirst extends BaseSequencer {
  async sort(files) {
    return (await super.sort(files)).sort((a, b) => rankOf(a) - rankOf(b));
  }
}

/**
 * Importing the source takes longer than most unit tests do, so their files share processes and modules. A file that
 * changes what others would import needs a process of its own.
 */
const SHARING = globSync('test/**/*.unit.test.ts', { cwd: root }).filter(
  (file) => !/registerComponents\(|vi\.mock\(/.test(readFileSync(join(root, file), 'utf8')),
);

/** These flags reach the processes of the tests, and not the programs that the tests start. */
const V8_FLAGS = [
  // V8 counts the memory that each parser reserves against this limit, and would stop to collect for every few parsers.
  '--max-old-space-size=32768',
  // The other cores are busy with other files, so helper threads only add work.
  '--single-threaded-gc',
];

export default defineConfig(({ mode }) => {
  const isQuick = mode === 'quick';
  const common = {
    root,
    execArgv: V8_FLAGS,
    testTimeout: mode === 'soak' ? 1_200_000 : 120_000,
    hookTimeout: 120_000,
  };
  const chosen = [isQuick ? 'test/**/*.unit.test.ts' : 'test/**/*.test.ts'];
  if (mode === 'soak') chosen.push('test/**/*.soak.ts');
  return {
    test: {
      root,
      projects: [
        { mode, test: { ...common, name: 'isolated', include: chosen, exclude: SHARING } },
        { mode, test: { ...common, name: 'shared', include: SHARING, isolate: false } },
      ],
      globalSetup: ['test/support/global-setup.ts'],
      // CI has two cores. Only unit tests keep one busy each, since the others also wait for brokers and timers.
      maxWorkers: isQuick ? 2 : 4,
      sequence: { sequencer: SlowFirst },
    },
  };
});
