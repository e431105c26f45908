// The minimum rights of docs/kafka-security.md, on a broker of its own with ACLs on.

import kafkajs from 'kafkajs';
import { afterAll, beforeEach, expect, test } from 'vitest';
import { freshet, scratch, succeed, until } from '../support/cli.js';
import { startBroker } from '../support/kafka/broker.mjs';
import { clicks, connect, expectRefusal, service, uniqueName } from '../support/kafka/topics.js';
import { needs } from '../support/needs.js';

const { AclOperationTypes, AclPermissionTypes, AclResourceTypes, ResourcePatternTypes } = kafkajs;
const PASSWORD = 'correct-horse-battery';
const users = Array.from({ length: 40 }, (_, at) => `user${at}`);
let starting: ReturnType<typeof startBroker> | undefined;

function startGuardedBroker() {
  const logins = users.map((user) => `user_${user}="${PASSWORD}"`).join(' ');
  return startBroker({
    listeners: { GUARDED: 'SASL_PLAINTEXT' },
    properties: {
      'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
      // The tests themselves, and the controller, use the listeners without a login.
      'super.users': 'User:ANONYMOUS',
      'sasl.enabled.mechanisms': 'PLAIN',
      'listener.name.guarded.plain.sasl.jaas.config': `org.apache.kafka.common.security.plain.PlainLoginModule required ${logins};`,
    },
  });
}

/** A right is written as Freshet's errors name it: "Read on the topic clicks". */
function aclOf(user, right) {
  const [, operation, resource, resourceName] = /^(\w+) on the (\w+) (.+)$/.exec(right);
  return {
    resourceType: AclResourceTypes[resource.toUpperCase()],
    resourceName,
    resourcePatternType: ResourcePatternTypes.LITERAL,
    principal: `User:${user}`,
    host: '*',
    operation: AclOperationTypes[operation.toUpperCase()],
    permissionType: AclPermissionTypes.ALLOW,
  };
}

beforeEach(async (context) => {
  needs(context, 'own broker');
  starting ??= startGuardedBroker();
  const { address, addresses } = await starting;
  const kafka = await connect(address);
  const folder = scratch();
  const isInForce = async (acl) => (await kafka.admin.describeAcls(acl)).resources.length > 0;
  /** A new user with just these rights, and a pipeline that logs in as that user. */
  const userWith = async (rights, settings) => {
    const username = users.shift();
    const acl = rights.map((right) => aclOf(username, right));
    if (acl.length > 0) {
      await kafka.admin.createAcls({ acl });
      await until('the rights', () => isInForce(acl.at(-1)));
    }
    const sasl = { mechanism: 'plain', username, password: PASSWORD };
    const source = { kafka: { ...settings.source.kafka, brokers: addresses.GUARDED, sasl } };
    return {
      pipeline: folder(username, { ...settings, source }),
      revoke: (right) => kafka.admin.deleteAcls({ filters: [aclOf(username, right)] }),
    };
  };
  Object.assign(context, { kafka, folder, userWith });
});

afterAll(async () => (await starting)?.close());

const lacks = (right) => new RegExp(`the user user\\d+ lacks ${right}\\. Add `);

/** A pipeline with every use of Kafka, and the rights that it needs. Its dead letters' topic does not exist yet. */
async function everyUse(kafka) {
  const shown = (id, ts) => JSON.stringify({ id, ts: 1_700_000_000_000 + ts, ad: `ad${id % 3}` });
  const ids = Array.from({ length: 20 }, (_, id) => id);
  const [source, outcomes, asked, progressive, answers] = await Promise.all([
    kafka.topicOf([...ids.map((id) => shown(id, id)), '{"id":', shown(98, 60_000), shown(99, 60_001)]),
    kafka.topicOf([shown(1, 30), shown(2, 31), shown(98, 60_002), shown(99, 60_003)]),
    kafka.topicOf(['{"ad":"ad1"}']),
    kafka.createTopic(),
    kafka.createTopic(),
  ]);
  const name = uniqueName('clicks');
  const dead = uniqueName('dead');
  const settings = kafka.pipeline(source, {
    name,
    kafka: { group: undefined },
    input: { deadLetters: { topic: dead } },
    outcomes: { source: { kafka: { topic: outcomes } }, key: 'id', time: 'ts', wait: '1s' },
    publish: { predictions: { topic: progressive } },
    serving: { kafka: { topic: asked, to: answers } },
    state: { dir: name },
  });
  const rights = [
    `Read on the topic ${source}`,
    `Read on the group freshet-${name}`,
    `Write on the topic ${dead}`,
    `Create on the topic ${dead}`,
    `Read on the topic ${outcomes}`,
    `Write on the topic ${progressive}`,
    `Read on the topic ${asked}`,
    `Read on the group freshet-${name}-serving`,
    `Write on the topic ${answers}`,
  ];
  return { settings, rights, source, outcomes, dead, progressive, answers, group: `freshet-${name}` };
}

test('the documented rights are enough for a whole pipeline, and Describe is for seek', async ({ kafka, userWith }) => {
  const { settings, rights, source, outcomes, dead, progressive, answers, group } = await everyUse(kafka);
  const { pipeline } = await userWith(rights, settings);
  expect(await succeed(['check', pipeline])).toContain('Record 1');
  expect(await kafka.admin.listTopics()).not.toContain(dead);

  const trainer = service(pipeline);
  await trainer.reaches(({ examples }) => examples >= 20);
  for (const topic of [dead, progressive, answers])
    await until(`records in ${topic}`, async () => (await kafka.ends(topic))[0] > 0);
  await trainer.finish();
  expect(trainer.stderr).not.toMatch(/authori[sz]|lacks/i);
  expect((await kafka.committed(group, source))[0]).toBeGreaterThanOrEqual(20);

  const describes = [source, outcomes].map((topic) => `Describe on the topic ${topic}`);
  const seek = async (granted) => freshet(['seek', (await userWith(granted, settings)).pipeline, '--to', '2020-01-01']);
  const [allowed, refused] = await Promise.all([seek(describes), seek(describes.slice(1))]);
  expect(allowed.stdout, allowed.stderr).toContain('learning continues from offset 0');
  expectRefusal(refused, 1, lacks(describes[0]));
});

test('without any one of the documented rights, the pipeline stops at start-up and names that right', async ({
  kafka,
  userWith,
}) => {
  const { settings, rights } = await everyUse(kafka);
  const refuses = async (right, index) => {
    // With Describe left, the broker answers every question until the right itself is used.
    const granted = rights.with(index, right.replace(/^\w+/, 'Describe'));
    const { pipeline } = await userWith(granted, { ...settings, state: { dir: uniqueName('state') } });
    const result = await freshet(['run', pipeline]);
    expectRefusal(result, 1, lacks(right));
    expect(result.stderr).not.toContain('Trying again');
  };
  for (let first = 0; first < rights.length; first += 3)
    await Promise.all(rights.slice(first, first + 3).map((right, at) => refuses(right, first + at)));
});

test('check names every missing right at once, and the topic that it may not see', async ({ kafka, userWith }) => {
  const [first, second] = await Promise.all([kafka.topicOf(clicks(10)), kafka.createTopic()]);
  const settings = kafka.pipeline([first, second], {
    kafka: { group: 'mine' },
    input: { deadLetters: { topic: 'bad' } },
  });
  const check = async (topics) => {
    const rights = topics.map((topic) => `Read on the topic ${topic}`);
    return freshet(['check', (await userWith(rights, settings)).pipeline]);
  };
  const [reader, halfBlind] = await Promise.all([check([first, second]), check([first])]);
  expectRefusal(reader, 1, lacks('Read on the group mine, Write on the topic bad'));
  expectRefusal(halfBlind, 1, new RegExp(`lacks Describe on the topic ${second}\\. Add an ACL that allows Read`));
});

test('produce needs Write, and Create for a new topic', async ({ kafka, userWith }) => {
  const topic = await kafka.createTopic();
  const absent = uniqueName('absent');
  const produce = async (to, ...operations) => {
    const rights = operations.map((operation) => `${operation} on the topic ${to}`);
    const { pipeline } = await userWith(rights, kafka.pipeline(to));
    return freshet(['produce', '--simulate', '--examples', 5, '--pipeline', pipeline]);
  };
  const [writer, reader, stranger, early] = await Promise.all([
    produce(topic, 'Write'),
    produce(topic, 'Read'),
    produce(topic),
    produce(absent, 'Write'),
  ]);
  expect(writer.code, writer.stderr).toBe(0);
  expect(await kafka.ends(topic)).toEqual([5]);
  expectRefusal(reader, 1, lacks(`Write on the topic ${topic}`));
  expectRefusal(stranger, 1, new RegExp(`lacks Describe on the topic ${topic}\\. .* Write`));
  expectRefusal(early, 1, new RegExp(`lacks Create on the topic ${absent}\\. .*create the topic yourself`));
});

test('a right that is revoked during a run ends the run, and is named', async ({ kafka, userWith }) => {
  const loses = async (index) => {
    const [topic, dead] = await Promise.all([kafka.topicOf([...clicks(20), '{"click":']), kafka.createTopic()]);
    const group = uniqueName('group');
    const rights = [`Read on the topic ${topic}`, `Read on the group ${group}`, `Write on the topic ${dead}`];
    const describes = rights.map((right) => right.replace(/^\w+/, 'Describe'));
    const settings = kafka.pipeline(topic, {
      kafka: { group },
      input: { deadLetters: { topic: dead } },
      state: { dir: group },
    });
    const { pipeline, revoke } = await userWith([...rights, ...describes], settings);
    const trainer = service(pipeline);
    await trainer.reaches(({ examples, rejected }) => examples === 20 && rejected.malformed === 1);
    await revoke(rights[index]);
    await until(
      () => `the end of:\n${trainer.stderr}`,
      async () => {
        await kafka.send(topic, [...clicks(5), '{"click":']);
        return trainer.code !== undefined;
      },
    );
    expectRefusal(trainer, 1, lacks(rights[index]));
  };
  await Promise.all([0, 1, 2].map(loses));
});
