import { join } from 'node:path';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';

/** Slowest first, so that the run does not end with one long file and an idle core. */
const SLOW = [/chaos|positions|leaders/, /test\/(deploy|kafka|serving)\//, /test\/(recovery|cli)\/|accuracy/, /./];
const rankOf = ({ moduleId }) => SLOW.findIndex((pattern) => pattern.test(moduleId));

class SlowFirst extends BaseSequencer {
  async sort(files) {
    return (await super.sort(files)).sort((a, b) => rankOf(a) - rankOf(b));
  }
}

export default defineConfig(({ mode }) => ({
  test: {
    root: join(import.meta.dirname, '..'),
    include: [mode === 'quick' ? 'test/**/*.unit.test.ts' : 'test/**/*.test.ts'],
    globalSetup: ['test/support/global-setup.ts'],
    // One more than the two cores of CI, since tests also wait for brokers and timers.
    maxWorkers: 3,
    sequence: { sequencer: SlowFirst },
    testTimeout: mode === 'soak' ? 1_200_000 : 120_000,
    hookTimeout: 120_000,
  },
}));
