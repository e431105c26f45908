// Topics on a real broker, and pipelines that read them.
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { promisify } from 'node:util';
import kafkajs from 'kafkajs';
import { expect, onTestFinished } from 'vitest';
import { createKafka } from '../../../src/kafka/client/client.js';
import { start, until } from '../cli.js';

export const uniqueName = (stem) => `${stem}-${randomBytes(4).toString('hex')}`;

/** Runs a program to its end with this standard input, and gives its output. It must exit 0. */
export async function pipeTo(program, args, input = '') {
  const running = promisify(execFile)(program, args.map(String), { maxBuffer: 1 << 28, timeout: 90_000 });
  running.child.stdin.on('error', () => {}).end(input);
  return (await running).stdout;
}

/** A client of the shared broker, or of another, for the length of a test. */
export async function connect(address = process.env.KAFKA_BROKERS) {
  const client = createKafka({ brokers: address.split(',') });
  const admin = client.admin();
  const producerWith = (options) => {
    const made = client.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner, ...options });
    onTestFinished(() => made.disconnect());
    return made;
  };
  const producer = producerWith({ allowAutoTopicCreation: false });
  onTestFinished(() => admin.disconnect());
  await Promise.all([admin.connect(), producer.connect()]);
  const byPartition = (offsets, field) =>
    offsets.toSorted((a, b) => a.partition - b.partition).map((one) => Number(one[field]));
  const kafka = {
    address,
    admin,
    producerWith,
    async createTopic({ name = uniqueName('topic'), partitions = 1, settings = {} } = {}) {
      const configEntries = Object.entries(settings).map(([key, value]) => ({ name: key, value: String(value) }));
      const topics = [{ topic: name, numPartitions: partitions, configEntries }];
      await until(`the topic ${name}`, () => admin.createTopics({ topics, waitForLeaders: false }));
      await until(`leaders for ${name}`, async () => (await kafka.ends(name)).every((end) => end === 0));
      return name;
    },
    /** Each record is its value, or a kafkajs message. */
    async send(topic, records, options?) {
      const messages = records.map((one) => (typeof one === 'string' || Buffer.isBuffer(one) ? { value: one } : one));
      for (let at = 0; at < messages.length; at += 2000)
        await producer.send({ topic, messages: messages.slice(at, at + 2000), ...options });
    },
    /** A new topic with these records. */
    async topicOf(records, options?) {
      const topic = await kafka.createTopic(options);
      await kafka.send(topic, records);
      return topic;
    },
    ends: async (topic) => byPartition(await admin.fetchTopicOffsets(topic), 'high'),
    committed: async (groupId, topic) =>
      byPartition((await admin.fetchOffsets({ groupId, topics: [topic] }))[0].partitions, 'offset'),
    kcat: (args, input?) => pipeTo('kcat', ['-b', address, ...args], input),
    /** All of a topic as librdkafka reads it: { payload, key, partition, offset, headers }. */
    async read(topic) {
      const lines = await kafka.kcat(['-C', '-t', topic, '-e', '-q', '-J', '-X', 'fetch.wait.max.ms=50']);
      return lines
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    },
    /** Settings for a pipeline on this broker, in a group of its own. `kafka` adds to source.kafka. */
    pipeline: (topic, { kafka: more, ...rest } = {}) => ({
      source: { kafka: { brokers: address, topic, group: uniqueName('group'), ...more } },
      training: { workers: 1 },
      http: { listen: '127.0.0.1:0' },
      ...rest,
    }),
  };
  return kafka;
}

/** JSON records that a model can learn: even ads are clicked. */
export const clicks = (count, first = 0) =>
  Array.from({ length: count }, (_, at) => first + at).map((n) =>
    JSON.stringify({ click: 1 - (n % 2), ad: `ad${n % 10}`, site: `site${n % 7}` }),
  );

/** Starts `freshet run`. */
export function service(pipeline, args = [], options?) {
  const running = start(['run', pipeline, '--json', ...args], options);
  return Object.assign(running, {
    /** Waits for a status that passes this check, and fails at once if the process ends first. */
    async reaches(check, timeout?) {
      let status: object;
      const hasEnded = () => running.code !== undefined;
      const what = () => `${check}, with ${JSON.stringify(status)} and:\n${running.stderr}`;
      await until(what, () => hasEnded() || /Metrics at/.test(running.stderr));
      const probe = async () => {
        status = await running.status();
        return check(status);
      };
      await until(what, () => hasEnded() || probe(), timeout);
      expect(running.code, running.stderr).toBeUndefined();
      return status;
    },
    /** Stops it with SIGTERM, and gives its summary. It must exit 0. */
    async finish() {
      const { code, stdout, stderr } = await running.stop();
      expect(code, stderr).toBe(0);
      return JSON.parse(stdout);
    },
  });
}

export const isCaughtUp = ({ lag }) => lag?.length > 0 && lag.every(({ records }) => records === 0);

/** Runs a pipeline until it has no lag. It gives the summary, with the `log`. */
export async function learnAll(pipeline, args?, options?) {
  const running = service(pipeline, args, options);
  await running.reaches(isCaughtUp);
  return { ...(await running.finish()), log: running.stderr };
}

/** An expected failure: this exit code, and a last line that matches, with no stack trace. */
export function expectRefusal({ code, stderr }, expectedCode, pattern) {
  expect(stderr.trimEnd().split('\n').at(-1), stderr).toMatch(pattern);
  expect(stderr).not.toMatch(/^\s+at |unexpected error/m);
  expect(code).toBe(expectedCode);
}
