import { parsePipeline } from '../../../src/app/settings/parse.js';
import { floatsOf } from '../../../src/base/vectors.js';
import { entryWeights, entryWords, KeyEntry } from '../../../src/learning/model-file.js';
import { loadUserCode } from '../../../src/learning/model-type.js';
import { Cluster } from '../../../src/parameter-server/client/cluster.js';
import { modelOnShards } from '../../../src/parameter-server/client/model-transfer.js';
import { ShardClient } from '../../../src/parameter-server/client/shard-client.js';
import { Reply, Request } from '../../../src/parameter-server/rpc/generated/shard.js';
import { Shard } from '../../../src/parameter-server/shard/shard.js';
import { Credit } from '../../../src/records/stream/credit.js';
import { openSource } from '../../../src/training/input/open-source.js';
import { ColumnCoordinator } from '../../../src/training/late-columns/coordinator.js';
import { SpecNegotiator } from '../../../src/training/negotiation/negotiator.js';
import { Assignments } from '../../../src/training/online/assignments.js';
import { trainingPipeline } from '../../../src/training/pipeline/pipeline.js';
import { Learner } from '../../../src/training/workers/learner.js';

export const QUIET = { info() {}, warn() {}, error() {} };

export const openShards = (count) =>
  Promise.all(Array.from({ length: count }, (_, index) => Shard.open(index, count, undefined, QUIET)));

/** A connection within this thread, which keeps order and carries messages in their wire format. */
export function linkTo(shard) {
  const responder = shard.connect();
  let previous: Promise<unknown> = Promise.resolve();
  return {
    call(request) {
      const sent = Request.decode(Request.encode(request).finish());
      const reply = previous.then(async () => {
        return Reply.decode(Reply.encode(await responder.respond(sent)).finish());
      });
      previous = reply.catch(() => {});
      return reply;
    },
    close: () => responder.close(),
  };
}

/** Parsers are costly to make, so runs share their workers, and only change the shards that those talk to. */
const workers = [];

/**
 * Runs the production pipeline to its end, with shards and workers on this thread. Returns each key's weights and
 * count, and the results of the batches.
 */
export async function learn(settings, { shards: given, stop, onOutcome, shardTimeout = 10_000 } = {}) {
  const config = parsePipeline(settings, 'the test');
  await loadUserCode(config.model.module);
  const shards = given ?? (await openShards(config.shards.count ?? 1));
  const links = [];
  const connect = () =>
    shards.map((shard, index) => {
      links.push(linkTo(shard));
      return new ShardClient(links.at(-1), String(index));
    });
  const cluster = new Cluster(connect());
  const members = Array.from({ length: config.training.workers }, () => {
    const clients = [];
    const ask = (question) => worker.columns.answer(question);
    const worker = workers.pop() ?? { clients, learner: new Learner(clients, {}, async () => {}, ask) };
    worker.clients.splice(0, Infinity, ...connect());
    return worker;
  });
  const source = await openSource(config, undefined, QUIET);
  const negotiator = new SpecNegotiator(
    { config, source, decoders: { layoutOf: ({ layout }) => layout }, log: QUIET },
    cluster,
  );
  const columns = new ColumnCoordinator({ cluster, source, decoders: {}, log: QUIET });
  for (const member of members) member.columns = columns;
  const outcomes = [];
  const credit = new Credit(config.training.maxBytesInFlight);
  try {
    await trainingPipeline({
      config,
      source,
      cluster,
      columns,
      credit,
      log: QUIET,
      shardTimeout,
      stop: stop ?? new AbortController().signal,
      pool: {
        size: members.length,
        allocate: (bytes) => new Uint8Array(bytes),
        process: (batch) => members[batch.worker ?? 0].learner.process(batch),
        flush: (worker) => members[worker].learner.flush(),
        cancel() {},
      },
      async prepare(signal) {
        const spec = await negotiator.negotiate(signal);
        const assign = (assignment) => members.map(({ learner }) => learner.assign(assignment));
        await columns.begin(signal);
        await new Assignments({ config, cluster, columns, pool: { assign } }).learn();
        return spec;
      },
    }).forEach((outcome) => {
      outcomes.push(outcome);
      onOutcome?.(outcome);
    });
    return { keys: stop?.aborted ? [] : await keysOf(cluster), outcomes, credit };
  } finally {
    workers.push(...members);
    for (const link of links) link.close();
    if (!given) for (const shard of shards) await shard.close();
  }
}

/** Returns each key's weights and count, sorted by key. */
export async function keysOf(cluster, name?) {
  const keys = [];
  const { blocks, spec } = modelOnShards(cluster, name);
  const words = entryWords(spec);
  const places = [...entryWeights(spec)];
  for await (const block of blocks) {
    for (let at = 0; at < block.length; at += words) {
      const weights = places.map((place) => floatsOf(block)[at + place]);
      keys.push({
        key: `${block[at + KeyEntry.high]} ${block[at + KeyEntry.low]}`,
        weights,
        count: block[at + KeyEntry.count],
      });
    }
  }
  return keys.sort((a, b) => (a.key < b.key ? -1 : 1));
}

/** The largest difference between two lists of numbers. */
export const distance = (a, b) =>
  a.length === b.length ? Math.max(...a.map((value, at) => Math.abs(value - b[at]))) : Infinity;

export const weightsIn = ({ keys }) => keys.flatMap(({ weights }) => weights);
