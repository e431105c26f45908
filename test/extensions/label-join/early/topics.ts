// Plays simulated clicks and their outcomes onto two topics, and asks a running service about them.
import { connect } from '../../../support/kafka/topics.js';
import { jsonLines } from '../support.js';
import { convertsWithin, DAY, outcomesOf, START } from './delays.js';

export const WINDOW = DAY / 4;

export async function topicsFor(clicks, { partitions = 2, keyOf = ({ id }) => id } = {}) {
  const kafka = await connect();
  const [shown, bought] = await Promise.all([partitions, 1].map((count) => kafka.createTopic({ partitions: count })));
  const outcomes = outcomesOf(clicks);
  let now = START;
  const inPeriod = (records, until) => records.filter(({ ts }) => ts >= now && ts < until);
  return {
    kafka,
    pipeline: ({ outcomes: more, ...rest } = {}) =>
      kafka.pipeline(shown, {
        input: { ignore: ['ts'], id: 'id' },
        outcomes: {
          source: { kafka: { topic: bought } },
          key: 'id',
          time: 'ts',
          wait: '6h',
          learnAfter: '15m',
          ...more,
        },
        ...rest,
      }),
    /** Adds a backfill to a pipeline, from a file with the clicks before a day. Their outcomes stay on the topic. */
    withBackfill(pipeline, folder, day) {
      const until = START + Math.round(day * DAY);
      const files = [folder('before.jsonl', jsonLines(inPeriod(clicks, until).map(({ record }) => record)))];
      return { ...pipeline, source: { ...pipeline.source, backfill: { files, time: 'ts', until } } };
    },
    /** Sends what happens up to a day of the simulation, and a heartbeat. */
    async playUntil(day) {
      const until = START + Math.round(day * DAY);
      const records = inPeriod(clicks, until).map(({ record }) => ({
        key: keyOf(record),
        value: JSON.stringify(record),
      }));
      const news = [...inPeriod(outcomes, until), { ts: until }];
      now = until;
      await kafka.send(shown, records);
      await kafka.send(
        bought,
        news.map((record) => JSON.stringify(record)),
      );
    },
    /** The clicks whose windows have closed, and the number that are at least 15 minutes old. */
    closed: () => clicks.filter(({ ts }) => ts + WINDOW < now),
    ripe: () => clicks.filter(({ ts }) => ts + DAY / 96 < now).length,
  };
}

export const positivesIn = (clicks) => clicks.filter((click) => convertsWithin(click, WINDOW)).length;

/** Returns a function that gives the service's present prediction for each of these clicks. */
export async function servedBy(running, clicks) {
  const records = clicks.map(({ record }) => record);
  const response = await fetch(`${await running.url()}/v1/predict`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ instances: records }),
  });
  const { predictions } = await response.json();
  return (click) => predictions[clicks.indexOf(click)];
}
