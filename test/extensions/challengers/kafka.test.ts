import { expect, test } from 'vitest';
import { scratch, weightsOf } from '../../support/cli.js';
import { connect, isCaughtUp, service } from '../../support/kafka/topics.js';
import { needs } from '../../support/needs.js';
import { IS_SOAK } from '../../support/soak.js';
import { clicks, countsOf, trueCounts } from '../../training/recovery/support.js';
import { command } from '../guard/support.js';

const STEP = IS_SOAK ? 3000 : 300;
const SAVED = clicks(0, STEP);
const LOST = clicks(STEP, STEP);
const LATER = clicks(2 * STEP, STEP);

test('on a topic each model counts every example once through SIGKILL, and one that joins takes the rest', async (context) => {
  needs(context, 'broker');
  const kafka = await connect();
  const folder = scratch();
  const topic = await kafka.topicOf(SAVED.trimEnd().split('\n'), { partitions: 3 });
  const challengers = {
    ...(IS_SOAK && { factors: { model: { type: 'fm', rank: 2 } } }),
    crossed: { input: { crosses: [['f1', 'f2']] } },
  };
  const settings = kafka.pipeline(topic, {
    input: { categorical: '*' },
    training: { workers: IS_SOAK ? 2 : 1, batchSize: IS_SOAK ? 200 : 50 },
    challengers,
    shards: IS_SOAK ? 2 : 1,
    state: { dir: 'state', every: '1h' },
  });
  const holds = (count) => (status) => isCaughtUp(status) && status.shards.every(({ examples }) => examples === count);
  // The second trainer gets the partitions only once the group has given up on this one.
  const first = service(folder('p.yaml', settings), ['--set', 'source.kafka.groupTimeout=5s']);
  await first.reaches(holds(STEP));
  // With so long an interval, the promotion's checkpoint is the only one.
  const promoted = await command(await first.url(), 'promote', { body: '{"model":"crossed"}' });
  expect(promoted).toMatchObject({ champion: 'crossed' });
  await kafka.send(topic, LOST.trimEnd().split('\n'));
  await first.reaches(({ examples }) => examples > STEP);
  await first.stop('SIGKILL');

  await kafka.send(topic, LATER.trimEnd().split('\n'));
  const second = service(folder('p.yaml', { ...settings, challengers: { ...challengers, late: {} } }));
  await second.reaches(holds(3 * STEP), 110_000);
  const { champion, models } = await second.finish();
  expect(champion).toBe('crossed');
  const compared = IS_SOAK ? [2 * STEP, 2 * STEP, undefined, 2 * STEP] : [2 * STEP, undefined, 2 * STEP];
  expect(models.map(({ difference }) => difference?.examples)).toEqual(compared);
  const all = SAVED + LOST + LATER;
  const crossed = all.replace(/"f1":"(\w+)","f2":"(\w+)"/g, '$&,"cross":"$1 $2"');
  const learned = { ...(IS_SOAK && { default: all, factors: all }), crossed, late: LOST + LATER };
  for (const [name, text] of Object.entries(learned))
    expect(countsOf(await weightsOf(folder('state'), '--model', name)), name).toEqual(trueCounts(text));
}, 300_000);
