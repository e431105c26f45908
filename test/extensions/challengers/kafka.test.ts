import { expect, test } from 'vitest';
import { scratch, succeed, weightsOf } from '../../support/cli.js';
import { connect, isCaughtUp, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { IS_SOAK } from '../../support/soak.js';
import { clicks, countsOf, trueCounts } from '../../training/recovery/support.js';

const SAVED = clicks(0, 3000);
const LOST = clicks(3000, 3000);
const LATER = clicks(6000, 2000);

test('on a topic each model counts every example once through SIGKILL, and one that joins takes the rest', async (context) => {
  context.skip(!IS_SOAK, 'It is slow, so it runs in the soak');
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(SAVED.trimEnd().split('\n'), { partitions: 3 });
  const challengers = { factors: { model: { type: 'fm', rank: 2 } }, crossed: { input: { crosses: [['f1', 'f2']] } } };
  const settings = kafka.pipeline(topic, {
    input: { categorical: '*' },
    training: { workers: 2, batchSize: 200 },
    challengers,
    shards: 2,
    state: { dir: 'state', every: '1h' },
  });
  const holds = (count) => (status) => isCaughtUp(status) && status.shards.every(({ examples }) => examples === count);
  const first = service(folder('p.yaml', settings));
  await first.reaches(holds(3000));
  // With so long an interval, the promotion's checkpoint is the only one.
  await succeed(['promote', 'crossed', await first.url()]);
  await kafka.send(topic, LOST.trimEnd().split('\n'));
  await first.reaches(({ examples }) => examples > 3000);
  await first.stop('SIGKILL');

  await kafka.send(topic, LATER.trimEnd().split('\n'));
  const second = service(folder('p.yaml', { ...settings, challengers: { ...challengers, late: {} } }));
  await second.reaches(holds(8000), 110_000);
  const { champion, models } = await second.finish();
  expect(champion).toBe('crossed');
  expect(models.map(({ difference }) => difference?.examples)).toEqual([5000, 5000, undefined, 5000]);
  const all = SAVED + LOST + LATER;
  const crossed = all.replace(/"f1":"(\w+)","f2":"(\w+)"/g, '$&,"cross":"$1 $2"');
  for (const [name, text] of Object.entries({ default: all, factors: all, crossed, late: LOST + LATER }))
    expect(countsOf(await weightsOf(folder('state'), '--model', name)), name).toEqual(trueCounts(text));
}, 300_000);
