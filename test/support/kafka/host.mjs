// A program that uses kafkajs itself, and runs a pipeline through the library. It prints what the library changed.
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import kafkajs from 'kafkajs';

const [pipelineFile, brokers, topic] = process.argv.slice(2);
// kafkajs loads more of its modules as it needs them.
const modules = Object.values(createRequire(import.meta.url).cache).filter(({ id }) => id.includes('/kafkajs/'));

/** The environment, and every member of what kafkajs's modules export, down to the methods on their prototypes. */
function snapshot() {
  const members = new Map(Object.entries(process.env));
  const visit = (path, value, depth) => {
    members.set(path, value);
    if (depth === 0 || Object(value) !== value) return;
    for (const key of Reflect.ownKeys(value))
      visit(`${path}.${String(key)}`, Object.getOwnPropertyDescriptor(value, key).value, depth - 1);
  };
  for (const { id, exports } of modules) visit(id, exports, 3);
  return members;
}

const before = snapshot();
const own = new kafkajs.Kafka({ brokers: [brokers], logLevel: kafkajs.logLevel.NOTHING });
const producer = own.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
await producer.connect();
const messages = Array.from({ length: 50 }, (_, n) => ({ value: JSON.stringify({ click: n % 2, ad: `ad${n % 4}` }) }));
await producer.send({ topic, messages });
await producer.disconnect();

const { createPipeline } = await import('freshet');
const pipeline = await createPipeline(pipelineFile);
const running = pipeline.run();
await new Promise((resolve, reject) =>
  pipeline.events.subscribe({ next: ({ examples }) => examples === messages.length && resolve(), error: reject }),
);

// Uncorrected, each idle connection of kafkajs sets a timer every millisecond.
let idleTimers = 0;
const { setTimeout } = globalThis;
globalThis.setTimeout = (...args) => {
  if (new Error().stack.includes('scheduleCheckPendingRequests')) idleTimers++;
  return setTimeout(...args);
};
await sleep(300);
const after = snapshot();
pipeline.stop();
const { examples } = await running;

const paths = new Set([...before.keys(), ...after.keys()]);
const changed = [...paths].filter((path) => !Object.is(before.get(path), after.get(path)));
console.log(JSON.stringify({ examples, watched: paths.size, changed, idleTimers }));
