import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import '../../src/app/components.js';
import { CheckpointFolder } from '../../src/parameter-server/checkpoints/folder.js';
import { headersIn } from '../../src/parameter-server/checkpoints/saved.js';
import { fixture, scratch, train } from '../support/cli.js';

test('a checkpoint that is replaced by a newer one just after the listing does not fail its reader', async () => {
  const state = scratch()('state');
  await train([fixture('clicks.csv'), '--workers', 1, '--state', state]);
  const newer = 'checkpoint-0000000099.bin';
  class Busy extends CheckpointFolder {
    async list() {
      const names = await super.list();
      if (names[0] !== newer) renameSync(join(this.place, names[0]), join(this.place, newer));
      return names;
    }
  }
  expect((await headersIn(new Busy(join(state, 'shard-0'))))[0]).toMatchObject({ name: newer, header: { count: 1 } });
});
