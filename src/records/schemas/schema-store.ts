import { failure, interruption, messageOf } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import { Backoff } from '../../base/retry.js';
import { sleep, unlessAborted } from '../../base/waiting.js';
import type { InputConfig } from '../settings.js';
import { SchemaCompiler } from './compile.js';
import { type RegisteredSchema, RegistryClient, SchemaError } from './registry-client.js';
import type { RegistryConfig } from './registry-settings.js';
import type { SchemaKey } from './wire-format.js';

/** A request for a schema that some records name. */
export interface SchemaRequest {
  key: SchemaKey;
  /** Checksums of the first few such records, so that a record which is read twice counts once. */
  fingerprints: number[];
}

/** The schema, or the reason to reject its records. */
export type SchemaResult = { schema: RegisteredSchema } | { rejection: string };

/** An unknown id may belong to a real schema once this many records have named it. */
export const MANY_RECORDS = 5;
export const MAX_SCHEMAS = 10_000;
/** Registries assign ids in order, so a new schema's id cannot be far above the highest known id. */
const PLAUSIBLE_IDS_AHEAD = 1000;
/** How long to keep requesting an unknown id, since a registry replica may lag. Records in files are rarely that new. */
const GRACE_MS = { topic: 10_000, file: 2000 };
const REFETCH_MS = 250;
/**
 * Junk is a record that only happens to start like a schema id. For this long after some, more junk gets no grace
 * period.
 */
const JUNK_PERIOD_MS = 60_000;
/** Once this many of a batch's implausible ids have proved unknown, the rest are not requested. */
const MAX_JUNK_MISSES = 20;

interface SchemaEntry {
  key: SchemaKey;
  topics: string[];
  fingerprints: Set<number>;
  schema?: RegisteredSchema;
  error?: SchemaError;
  fetching?: Promise<void>;
  fetchedAt: number;
  /** When the grace period of an unknown id ends. */
  graceEnd?: number;
  /** Set by `freshet skip`. The schema's records are then rejected for as long as it cannot be obtained. */
  isSkipped?: boolean;
}

/**
 * What happens to the records of a schema:
 * - `use` and `reject` take effect at once.
 * - `grace`: they wait a few seconds, and are then rejected.
 * - `hold`: they wait until the registry's timeout, and then the run fails.
 */
type Decision = 'use' | 'reject' | 'grace' | 'hold';

/**
 * Caches the schemas of one registry. It lives on the main thread, so that all threads get the same result for a
 * schema. If a schema cannot be obtained, its records wait, unless they look like junk.
 */
export class SchemaStore {
  private readonly client: RegistryClient;
  private readonly compiler: SchemaCompiler;
  private readonly entries = new Map<string, SchemaEntry>();
  /** The entries that each waiting call of `resolve` needs. */
  private readonly waits = new Map<symbol, SchemaEntry[]>();
  private junkPeriodEnd = 0;
  private lastWarning = { text: '', at: 0 };

  constructor(
    private readonly config: RegistryConfig,
    input: InputConfig,
    private readonly log: Log,
  ) {
    this.client = new RegistryClient(config, config.setting);
    this.compiler = new SchemaCompiler(input);
  }

  /** Returns a result for each schema, waiting if necessary. `topics` is empty for records from files. */
  async resolve(requests: SchemaRequest[], topics: string[], signal: AbortSignal): Promise<SchemaResult[]> {
    const entries = requests.map((request) => this.entryFor(request, topics));
    const backoff = new Backoff(this.config.timeout);
    const call = Symbol();
    try {
      for (let pending = entries; ; ) {
        // While a run stops, its last batches may request a schema once, but must not wait for it.
        if (signal.aborted) await this.fetchAll(pending.filter(({ error }) => !error));
        else await unlessAborted(this.fetchAll(pending), signal);
        const decisions = pending.map((entry) => this.decide(entry));
        const held = pending.filter((_, index) => decisions[index] === 'hold');
        pending = [...held, ...pending.filter((_, index) => decisions[index] === 'grace')];
        if (pending.length === 0) return entries.map((entry) => this.resultOf(entry));
        if (signal.aborted) throw interruption(this.reasonToWait(pending));
        this.waits.set(call, pending);
        if (held.length > 0) await this.backOff(held[0], backoff, signal);
        // A grace period is polled at a fixed rate, because a growing delay would overshoot its end.
        else await sleep(REFETCH_MS, signal);
      }
    } finally {
      this.waits.delete(call);
    }
  }

  /**
   * Like `resolve`, but never waits. Its records come from callers, so they do not count as evidence that an id is
   * real.
   */
  async resolveNow(requests: SchemaRequest[], topics: string[]): Promise<SchemaResult[]> {
    const entries = requests.map(({ key }) => this.entryFor({ key, fingerprints: [] }, topics));
    await this.fetchAll(entries);
    const failed = entries.find(({ error }) => error && error.kind !== 'unknown');
    if (failed) throw failure(`${this.causeOf(failed)}.`);
    return entries.map((entry) => this.resultOf(entry));
  }

  /** Returns the most serious reason why records are waiting, if any are. */
  problems(): Problem[] {
    const waiting = [...this.waits.values()].flat().filter(({ error }) => error);
    const held = waiting.find((entry) => this.decide(entry) === 'hold');
    const entry = held ?? waiting.at(0);
    if (!entry) return [];
    const severity = held ? 'error' : 'warning';
    return [
      { code: 'registry_unavailable', severity, cause: `${this.causeOf(entry)}.`, remedy: this.remedyFor(entry) },
    ];
  }

  /** Rejects the records that wait for an unknown, forbidden or unusable schema. It returns a reply if there are any. */
  skip(): string | undefined {
    const skipped = new Set([...this.waits.values()].flat().filter(isAboutOneSchema));
    if (skipped.size === 0) return undefined;
    for (const entry of skipped) entry.isSkipped = true;
    const keys = [...skipped].slice(0, 10).map(({ key }) => key);
    return `Records of schema ${keys.join(', ')} are rejected from now on, until it can be used or this process ends.`;
  }

  private entryFor({ key, fingerprints }: SchemaRequest, topics: string[]): SchemaEntry {
    if (this.entries.size >= MAX_SCHEMAS) this.evict();
    const name = `${key} ${topics}`;
    const entry = this.entries.get(name) ?? { key, topics, fingerprints: new Set(), fetchedAt: 0 };
    this.entries.set(name, entry);
    for (const fingerprint of fingerprints)
      if (entry.fingerprints.size < MANY_RECORDS) entry.fingerprints.add(fingerprint);
    return entry;
  }

  /** Evicts failed entries, and then all entries if that frees too little. */
  private evict(): void {
    for (const [name, entry] of this.entries) if (!entry.schema && !entry.isSkipped) this.entries.delete(name);
    if (this.entries.size >= MAX_SCHEMAS / 2) this.entries.clear();
  }

  private async fetchAll(entries: SchemaEntry[]): Promise<void> {
    let junkMisses = 0;
    for (const entry of entries) {
      if (entry.schema || Date.now() - entry.fetchedAt < REFETCH_MS) continue;
      if (junkMisses >= MAX_JUNK_MISSES && this.looksLikeJunk(entry)) {
        entry.error = new SchemaError('unknown', 'not asked');
        continue;
      }
      entry.fetching ??= this.fetch(entry);
      await entry.fetching;
      if (entry.error && this.looksLikeJunk(entry)) junkMisses++;
      // The other requests would fail in the same way, each after its own timeout.
      if (entry.error && !isAboutOneSchema(entry)) return;
    }
  }

  private async fetch(entry: SchemaEntry): Promise<void> {
    try {
      const schema = await this.client.schema(entry.key, entry.topics);
      await this.compiler.compile(schema);
      entry.schema = schema;
      entry.error = undefined;
    } catch (error) {
      entry.error = error instanceof SchemaError ? error : new SchemaError('unusable', messageOf(error).slice(0, 300));
    }
    entry.fetchedAt = Date.now();
    entry.fetching = undefined;
  }

  private isPlausible({ key }: SchemaEntry): boolean {
    return typeof key === 'string' || (key > 0 && key <= this.client.highestId + PLAUSIBLE_IDS_AHEAD);
  }

  private looksLikeJunk(entry: SchemaEntry): boolean {
    // Any 16 bytes form a GUID, so only the number of its records suggests that one is real.
    return entry.fingerprints.size < MANY_RECORDS && (typeof entry.key === 'string' || !this.isPlausible(entry));
  }

  private decide(entry: SchemaEntry): Decision {
    if (entry.schema) return 'use';
    // This schema was not requested, because an earlier request met an outage.
    if (!entry.error) return 'grace';
    if (entry.isSkipped && isAboutOneSchema(entry)) return 'reject';
    // A registry with access control may answer 403 for an id that does not exist, even though it serves other schemas.
    const isDeniedJunk = entry.error.kind === 'forbidden' && this.client.highestId > 0 && !this.isPlausible(entry);
    if (entry.error.kind !== 'unknown' && !isDeniedJunk) return 'hold';
    const now = Date.now();
    const grace = Math.min(this.config.timeout, entry.topics.length > 0 ? GRACE_MS.topic : GRACE_MS.file);
    const hasGrace = now >= this.junkPeriodEnd || !this.looksLikeJunk(entry);
    entry.graceEnd ??= hasGrace ? now + grace : now;
    const isReal = entry.fingerprints.size >= MANY_RECORDS && this.isPlausible(entry);
    if (now < entry.graceEnd) return 'grace';
    if (isReal) return 'hold';
    this.junkPeriodEnd = now + JUNK_PERIOD_MS;
    return 'reject';
  }

  /** Waits before the next attempt. It throws at once if waiting cannot help, and otherwise at the timeout. */
  private async backOff(entry: SchemaEntry, backoff: Backoff, signal: AbortSignal): Promise<void> {
    const { password, token, setting } = this.config;
    const { kind } = entry.error as SchemaError;
    const cause = this.causeOf(entry);
    const remedy = this.remedyFor(entry);
    const isFromFile = [password, token].some((secret) => typeof secret === 'object');
    const needsRestart = kind === 'unauthenticated' && !isFromFile;
    if (needsRestart || (kind !== 'unavailable' && entry.topics.length === 0))
      throw failure(`${cause}. Nothing was skipped. ${remedy}`);
    if (!(await backoff.wait(signal, () => this.warn(`${cause}. Reading waits for it. ${remedy}`))))
      throw failure(`${cause}, and ${setting}.timeout has passed. Nothing was skipped. ${remedy}`);
  }

  /** Drops repeats of a warning, since every thread's call waits separately and reports the same cause. */
  private warn(text: string): void {
    const now = Date.now();
    if (text === this.lastWarning.text && now - this.lastWarning.at < 5000) return;
    this.lastWarning = { text, at: now };
    this.log.warn(text);
  }

  private resultOf(entry: SchemaEntry): SchemaResult {
    const { key, schema, error } = entry;
    if (schema) return { schema };
    if (error?.kind === 'unusable') return { rejection: `schema ${key} cannot be used: ${error.message}` };
    return { rejection: `the registry does not know schema ${key}; check that the producer uses the same registry` };
  }

  private reasonToWait(entries: SchemaEntry[]): string {
    const entry = entries.find(({ error }) => error);
    const reason = 'the wait for the schema registry was cut short';
    return entry ? `${reason} (${this.causeOf(entry)})` : reason;
  }

  private causeOf({ key, error }: SchemaEntry): string {
    const { kind, message } = error as SchemaError;
    const registry = `The schema registry at ${this.config.url}`;
    if (kind === 'unavailable' || kind === 'untrusted') return `${registry} is unavailable (${message})`;
    if (kind === 'unknown') return `${registry} does not know schema ${key}`;
    if (kind === 'unusable') return `${registry} has schema ${key}, but it cannot be used: ${message}`;
    return `${registry} answered ${message} for schema ${key}`;
  }

  private remedyFor({ error, topics }: SchemaEntry): string {
    const { setting } = this.config;
    const { kind } = error as SchemaError;
    // A process that only scores a topic takes no commands.
    const howToSkip = topics === this.config.topics ? 'run "freshet skip"' : 'move the group’s offsets past them';
    const skip = topics.length > 0 ? ` To continue without its records, ${howToSkip}.` : '';
    const readerSchema = setting.replace(/registry$/, 'schema');
    const subjects = topics.length > 0 ? `the subject ${topics[0]}-value` : 'the schema’s subject';
    const remedies = {
      unavailable: `Bring the registry back, or check ${setting}.url.`,
      untrusted: `Check ${setting}.tls: ca, cert, key and serverName.`,
      unauthenticated: `Check ${setting}.token, or its username and password.`,
      forbidden: `Check the credentials under ${setting}, and let them read ${subjects}.${skip}`,
      unknown: `Check that ${setting}.url names the producer’s registry, or restore the schema there.${skip}`,
      unusable: `Restore what the schema refers to, or make ${readerSchema} fit it if that is set.${skip}`,
    };
    return remedies[kind];
  }
}

/** Whether the error concerns only this schema, so that the registry may still serve others. */
function isAboutOneSchema({ error }: SchemaEntry): boolean {
  return error?.kind === 'unknown' || error?.kind === 'unusable' || error?.kind === 'forbidden';
}
