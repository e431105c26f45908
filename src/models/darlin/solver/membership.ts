import { isDeepStrictEqual } from 'node:util';
import { failure, interruption, messageOf, usageError } from '../../../base/errors.js';
import { retry } from '../../../base/retry.js';
import { bytesOf, wordsOf } from '../../../base/vectors.js';
import { sleep } from '../../../base/waiting.js';
import { SEGMENTS } from '../../../learning/key-layout.js';
import type { Model } from '../../../learning/model.js';
import { KeyEntry } from '../../../learning/model-file.js';
import { Cluster } from '../../../parameter-server/client/cluster.js';
import { ownedBy } from '../../../parameter-server/client/model-transfer.js';
import { ShardClient, settleAll } from '../../../parameter-server/client/shard-client.js';
import { openLink } from '../../../parameter-server/rpc/endpoint.js';
import { NameList } from '../../../records/features/names.js';
import type { ModelSpec } from '../../../records/spec.js';
import { joinTimeoutOf } from '../../../training/solvers/join-peers.js';
import type { SolverJob } from '../../../training/solvers/solver.js';
import type { Solved } from '../generated/darlin.js';
import { type DarlinSettings, settingsOf } from './settings.js';
import { callShard, ShardSession } from './shard-session.js';

const HEARTBEAT_MS = 250;
const MAX_UINT32 = 2 ** 32 - 1;

/** What a process tells the others when it joins. */
export interface ProcessInfo {
  workers: number;
  identity: string | undefined;
  spec: ModelSpec;
  settings: DarlinSettings;
}

/** Groups entries by table segment, as model files do. */
function bySegment(parts: Int32Array[]): Int32Array[] {
  const sizes = new Int32Array(SEGMENTS);
  for (const part of parts)
    for (let at = 0; at < part.length; at += KeyEntry.words) sizes[part[at] & (SEGMENTS - 1)] += KeyEntry.words;
  const blocks = Array.from(sizes, (size) => new Int32Array(size));
  sizes.fill(0);
  for (const part of parts) {
    for (let at = 0; at < part.length; at += KeyEntry.words) {
      const segment = part[at] & (SEGMENTS - 1);
      for (let word = 0; word < KeyEntry.words; word++) blocks[segment][sizes[segment]++] = part[at + word];
    }
  }
  return blocks;
}

/**
 * A process's membership of a run, on every shard. The main thread renews it, so it lasts while the workers are busy.
 */
export class RunMembership {
  private readonly session: ShardSession;

  private constructor(
    shards: ShardClient[],
    readonly runs: string[],
    /** One for each process, in their order. */
    readonly processes: ProcessInfo[],
  ) {
    this.session = new ShardSession(shards, runs);
  }

  /** Waits for the shards and the other processes. Returns undefined if the job is stopped first. */
  static async join(job: SolverJob): Promise<RunMembership | undefined> {
    const { config, spec, data, workers, log, stop, timeout } = job;
    const { index: process = 0, count: processes = 1, timeout: lease = timeout } = config.peers ?? {};
    const own: ProcessInfo = { workers, identity: data.identity, spec, settings: settingsOf(config, spec) };
    const join = {
      model: config.name,
      process,
      processes,
      workers,
      leaseMs: Math.min(Math.ceil(lease), MAX_UINT32),
      note: JSON.stringify(own),
    };
    const shards = await Promise.all(
      (await job.connectShards()).map(async ({ name, endpoint }) => new ShardClient(await openLink(endpoint), name)),
    );
    const timeoutSetting = config.peers ? 'peers.joinTimeout' : 'shards.timeout';
    async function tryToJoin(): Promise<RunMembership | undefined> {
      if (stop.aborted) return undefined;
      await new Cluster(shards).connect(true);
      const answers = await settleAll(shards.map((shard) => callShard(shard, { run: '', worker: 0, join })));
      const absent = answers.map(({ notes }) => notes.indexOf('')).find((index) => index >= 0);
      if (absent !== undefined) throw interruption(`process ${absent} of ${processes} has not joined`);
      return RunMembership.agree(shards, answers, process);
    }
    let membership: RunMembership | undefined;
    try {
      membership = await retry(tryToJoin, {
        timeout: config.peers ? joinTimeoutOf(config) : timeout,
        signal: stop,
        report: (error) => log.info(`Waiting: ${messageOf(error)}`),
        giveUp: (error) =>
          failure(`Giving up: ${messageOf(error)}. Start every shard and process, or raise ${timeoutSetting}.`),
      });
      return membership;
    } finally {
      if (!membership) for (const { link } of shards) link.close();
    }
  }

  private static agree(shards: ShardClient[], answers: Solved[], process: number): RunMembership {
    const notes: ProcessInfo[] = answers[0].notes.map((note) => JSON.parse(note));
    const choicesOf = ({ settings, spec }: ProcessInfo): Record<string, unknown> => ({ ...settings, ...spec.declared });
    for (const [index, note] of notes.entries()) {
      const ownChoices = choicesOf(notes[process]);
      const otherChoices = choicesOf(note);
      const differing = Object.keys({ ...ownChoices, ...otherChoices }).find(
        (name) => !isDeepStrictEqual(ownChoices[name], otherChoices[name]),
      );
      if (differing)
        throw usageError(`Process ${index} has another ${differing} than this one. Give all the same model and input.`);
    }
    const identities = notes.flatMap(({ identity }) => identity ?? []);
    if (new Set(identities).size < identities.length)
      throw usageError('Two processes read the same files, whose rows would count twice. Give each its own.');
    return new RunMembership(
      shards,
      answers.map(({ run }) => run),
      notes,
    );
  }

  /** Fails as soon as a shard or another process is lost. */
  async watch(signal: AbortSignal): Promise<undefined> {
    for (; !signal.aborted; await sleep(HEARTBEAT_MS, signal)) await this.session.callAll(() => ({}));
    return undefined;
  }

  async seed({ blocks }: Model, pass: number): Promise<void> {
    const { length } = this.session.shards;
    for await (const block of blocks) {
      if (block.length > 0)
        await this.session.callAll((shard) => ({
          seed: { pass, entries: bytesOf(ownedBy(shard, length, block, KeyEntry.words)) },
        }));
    }
  }

  /** Reads the current weights. */
  async read(maxNames: number): Promise<Pick<Model, 'blocks' | 'names'>> {
    const answers: Solved[] = [];
    for (const shard of this.session.shards.keys()) {
      for (let read: number | undefined = 0; read !== undefined; read = answers.at(-1)?.nextBlock)
        answers.push(await this.session.call(shard, { read }));
    }
    const named = new NameList(Buffer.concat(answers.flatMap((answer) => answer.names ?? [])));
    const names = named.bytes.subarray(0, named.starts[Math.min(named.count, maxNames)]);
    return { blocks: bySegment(answers.map(({ entries }) => wordsOf(entries))), names: async () => names };
  }

  /** Tells the shards that this process is done, so that the others can still read the model after it disconnects. */
  async leave(): Promise<void> {
    await this.session.callAll(() => ({ leave: {} })).catch(() => {});
  }

  close(): void {
    for (const { link } of this.session.shards) link.close();
  }
}
