import { failure, interruption, messageOf } from '../../base/errors.js';
import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import { Backoff } from '../../base/retry.js';
import { sleep, unlessAborted } from '../../base/waiting.js';
import type { InputConfig } from '../settings.js';
import { SchemaCompiler } from './compile.js';
import { type RegisteredSchema, RegistryClient, SchemaFault } from './registry-client.js';
import type { RegistryConfig } from './registry-settings.js';
import type { SchemaKey } from './wire-format.js';

/** A schema that some records name. */
export interface Wanted {
  key: SchemaKey;
  /** Tell the first few of them apart, so that a record which is read twice counts once. */
  fingerprints: number[];
}

/** The schema, or why its records are bad. */
export type Verdict = { schema: RegisteredSchema } | { rejection: string };

/** From this many records on, an id that the registry does not know may be a real schema's. */
export const MANY_RECORDS = 5;
export const MAX_SCHEMAS = 10_000;
/** Registries count their ids up, so that of a schema which is yet to arrive lies not far above the highest. */
const PLAUSIBLE_IDS_AHEAD = 1000;
/** How long an unknown id is asked for again, since a replica of the registry may lag. A file's records are not that new. */
const GRACE_MS = { topic: 10_000, file: 2000 };
const ASK_AGAIN_MS = 250;
/** After junk, more of it is expected for this long, and gets no grace. */
const JUNK_SPELL_MS = 60_000;
/** Once this many of a batch's implausible ids have proved unknown, the rest are not asked for. */
const MAX_JUNK_MISSES = 20;

interface Entry {
  key: SchemaKey;
  topics: string[];
  fingerprints: Set<number>;
  schema?: RegisteredSchema;
  fault?: SchemaFault;
  asking?: Promise<void>;
  askedAt: number;
  /** When an id that the registry does not know stops being waited for. */
  graceEnd?: number;
  /** An operator has ordered its records to be rejected for as long as it is not to be had. */
  isSkipped?: boolean;
}

/**
 * - `use` and `reject` settle its records.
 * - `grace`: they wait a few seconds, and are then rejected.
 * - `hold`: they wait until the registry's timeout, and then the run fails.
 */
type Decision = 'use' | 'reject' | 'grace' | 'hold';

/**
 * A process's schemas from one registry. It lives on the main thread, so that all threads get one verdict on each schema.
 * A schema that is not to be had holds its records back, unless they look like junk that happens to start as an id does.
 */
export class SchemaStore {
  private readonly client: RegistryClient;
  private readonly compiler: SchemaCompiler;
  private readonly entries = new Map<string, Entry>();
  /** For each call that waits, the entries that it waits for. */
  private readonly waits = new Map<symbol, Entry[]>();
  private junkSpellEnd = 0;
  private lastWarning = { text: '', at: 0 };

  constructor(
    private readonly config: RegistryConfig,
    input: InputConfig,
    private readonly log: Log,
  ) {
    this.client = new RegistryClient(config, config.setting);
    this.compiler = new SchemaCompiler(input);
  }

  /** A verdict on each schema, for records from these topics, or from files if there are none. */
  async resolve(wanted: Wanted[], topics: string[], signal: AbortSignal): Promise<Verdict[]> {
    const entries = wanted.map((one) => this.entryFor(one, topics));
    const patience = new Backoff(this.config.timeout);
    const call = Symbol();
    try {
      for (let open = entries; ; ) {
        // The last batches of a run that is stopping may still ask for a schema, but not wait for one.
        if (signal.aborted) await this.askFor(open.filter(({ fault }) => !fault));
        else await unlessAborted(this.askFor(open), signal);
        const decisions = open.map((entry) => this.decide(entry));
        const held = open.filter((_, at) => decisions[at] === 'hold');
        open = [...held, ...open.filter((_, at) => decisions[at] === 'grace')];
        if (open.length === 0) return entries.map((entry) => this.verdictOn(entry));
        if (signal.aborted) throw interruption(this.reasonToWait(open));
        this.waits.set(call, open);
        if (held.length > 0) await this.holdFor(held[0], patience, signal);
        else await sleep(ASK_AGAIN_MS, signal);
      }
    } finally {
      this.waits.delete(call);
    }
  }

  /** The same without waiting. These records say nothing about which ids are real. */
  async resolveNow(wanted: Wanted[], topics: string[]): Promise<Verdict[]> {
    const entries = wanted.map(({ key }) => this.entryFor({ key, fingerprints: [] }, topics));
    await this.askFor(entries);
    const failed = entries.find(({ fault }) => fault && fault.kind !== 'unknown');
    if (failed) throw failure(`${this.causeOf(failed)}.`);
    return entries.map((entry) => this.verdictOn(entry));
  }

  /** The worst reason for which records wait just now. */
  problems(): Problem[] {
    const waiting = [...this.waits.values()].flat().filter(({ fault }) => fault);
    const held = waiting.find((entry) => this.decide(entry) === 'hold');
    const entry = held ?? waiting.at(0);
    if (!entry) return [];
    const severity = held ? 'error' : 'warning';
    return [
      { code: 'registry_unavailable', severity, cause: `${this.causeOf(entry)}.`, remedy: this.remedyFor(entry) },
    ];
  }

  /** Has the records rejected that wait for a schema which is unknown or unusable. It says so, if there are any. */
  skip(): string | undefined {
    const skipped = new Set([...this.waits.values()].flat().filter(isAboutOneSchema));
    if (skipped.size === 0) return undefined;
    for (const entry of skipped) entry.isSkipped = true;
    const keys = [...skipped].slice(0, 10).map(({ key }) => key);
    return `Records of schema ${keys.join(', ')} are rejected from now on, until it can be used or this process ends.`;
  }

  private entryFor({ key, fingerprints }: Wanted, topics: string[]): Entry {
    if (this.entries.size >= MAX_SCHEMAS) this.forgetSome();
    const name = `${key} ${topics}`;
    const entry = this.entries.get(name) ?? { key, topics, fingerprints: new Set(), askedAt: 0 };
    this.entries.set(name, entry);
    for (const fingerprint of fingerprints)
      if (entry.fingerprints.size < MANY_RECORDS) entry.fingerprints.add(fingerprint);
    return entry;
  }

  /** Junk goes first. */
  private forgetSome(): void {
    for (const [name, entry] of this.entries) if (!entry.schema && !entry.isSkipped) this.entries.delete(name);
    if (this.entries.size >= MAX_SCHEMAS / 2) this.entries.clear();
  }

  private async askFor(entries: Entry[]): Promise<void> {
    let junkMisses = 0;
    for (const entry of entries) {
      if (entry.schema || Date.now() - entry.askedAt < ASK_AGAIN_MS) continue;
      if (junkMisses >= MAX_JUNK_MISSES && this.looksLikeJunk(entry)) {
        entry.fault = new SchemaFault('unknown', 'not asked');
        continue;
      }
      entry.asking ??= this.ask(entry);
      await entry.asking;
      if (entry.fault && this.looksLikeJunk(entry)) junkMisses++;
      // The others would meet the same fault, each after a timeout of its own.
      if (entry.fault && !isAboutOneSchema(entry)) return;
    }
  }

  private async ask(entry: Entry): Promise<void> {
    try {
      const schema = await this.client.schema(entry.key, entry.topics);
      await this.compiler.compile(schema);
      entry.schema = schema;
      entry.fault = undefined;
    } catch (error) {
      entry.fault = error instanceof SchemaFault ? error : new SchemaFault('unusable', messageOf(error).slice(0, 300));
    }
    entry.askedAt = Date.now();
    entry.asking = undefined;
  }

  private isPlausible({ key }: Entry): boolean {
    return typeof key === 'string' || (key > 0 && key <= this.client.highestId + PLAUSIBLE_IDS_AHEAD);
  }

  private looksLikeJunk(entry: Entry): boolean {
    // Any 16 bytes make a GUID, so only the number of its records speaks for one.
    return entry.fingerprints.size < MANY_RECORDS && (typeof entry.key === 'string' || !this.isPlausible(entry));
  }

  private decide(entry: Entry): Decision {
    if (entry.schema) return 'use';
    // It was not asked for, because another has met an outage.
    if (!entry.fault) return 'grace';
    if (entry.isSkipped && isAboutOneSchema(entry)) return 'reject';
    // A registry with access control may deny an id that does not exist, to a user whom it has given other schemas.
    const isDeniedJunk = entry.fault.kind === 'forbidden' && this.client.highestId > 0 && !this.isPlausible(entry);
    if (entry.fault.kind !== 'unknown' && !isDeniedJunk) return 'hold';
    const now = Date.now();
    const grace = Math.min(this.config.timeout, entry.topics.length > 0 ? GRACE_MS.topic : GRACE_MS.file);
    const hasGrace = now >= this.junkSpellEnd || !this.looksLikeJunk(entry);
    entry.graceEnd ??= hasGrace ? now + grace : now;
    const isReal = entry.fingerprints.size >= MANY_RECORDS && this.isPlausible(entry);
    if (now < entry.graceEnd) return 'grace';
    if (isReal) return 'hold';
    this.junkSpellEnd = now + JUNK_SPELL_MS;
    return 'reject';
  }

  /** Waits before the next try. It fails at once where waiting is of no use, and otherwise at the timeout. */
  private async holdFor(entry: Entry, patience: Backoff, signal: AbortSignal): Promise<void> {
    const { password, token, setting } = this.config;
    const { kind } = entry.fault as SchemaFault;
    const cause = this.causeOf(entry);
    const remedy = this.remedyFor(entry);
    const isFromFile = [password, token].some((secret) => typeof secret === 'object');
    const needsRestart = kind === 'unauthenticated' && !isFromFile;
    if (needsRestart || (kind !== 'unavailable' && entry.topics.length === 0))
      throw failure(`${cause}. Nothing was skipped. ${remedy}`);
    if (!(await patience.wait(signal, () => this.warn(`${cause}. Reading waits for it. ${remedy}`))))
      throw failure(`${cause}, and ${setting}.timeout has passed. Nothing was skipped. ${remedy}`);
  }

  /** Each thread's call waits by itself, and one line does for all. */
  private warn(text: string): void {
    const now = Date.now();
    if (text === this.lastWarning.text && now - this.lastWarning.at < 5000) return;
    this.lastWarning = { text, at: now };
    this.log.warn(text);
  }

  private verdictOn(entry: Entry): Verdict {
    const { key, schema, fault } = entry;
    if (schema) return { schema };
    if (fault?.kind === 'unusable') return { rejection: `schema ${key} cannot be used: ${fault.message}` };
    return { rejection: `the registry does not know schema ${key}; check that the producer uses the same registry` };
  }

  private reasonToWait(entries: Entry[]): string {
    const entry = entries.find(({ fault }) => fault);
    const reason = 'the wait for the schema registry was cut short';
    return entry ? `${reason} (${this.causeOf(entry)})` : reason;
  }

  private causeOf({ key, fault }: Entry): string {
    const { kind, message } = fault as SchemaFault;
    const registry = `The schema registry at ${this.config.url}`;
    if (kind === 'unavailable' || kind === 'untrusted') return `${registry} is unavailable (${message})`;
    if (kind === 'unknown') return `${registry} does not know schema ${key}`;
    if (kind === 'unusable') return `${registry} has schema ${key}, but it cannot be used: ${message}`;
    return `${registry} answered ${message} for schema ${key}`;
  }

  private remedyFor({ fault, topics }: Entry): string {
    const { setting } = this.config;
    const { kind } = fault as SchemaFault;
    // A process that only scores a topic takes no commands.
    const wayPast = topics === this.config.topics ? 'run "freshet skip"' : 'move the group’s offsets past them';
    const skip = topics.length > 0 ? ` To go on without its records, ${wayPast}.` : '';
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

/** Whether the registry may well have other schemas to give. */
function isAboutOneSchema({ fault }: Entry): boolean {
  return fault?.kind === 'unknown' || fault?.kind === 'unusable' || fault?.kind === 'forbidden';
}
