import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import type { InputConfig } from '../settings.js';
import type { RegistryConfig } from './registry-settings.js';
import { type SchemaRequest, type SchemaResult, SchemaStore } from './schema-store.js';

/** Obtains schemas. On a worker thread, it forwards the call to a SchemaLookup on the main thread. */
export type FindSchemas = (requests: SchemaRequest[]) => Promise<SchemaResult[]>;

/** One store for each registry. All parts of a pipeline share the same settings object, and so the same store. */
const stores = new WeakMap<RegistryConfig, SchemaStore>();

/** One caller's access to the shared SchemaStore, with waits that it can cancel. It lives on the main thread. */
export class SchemaLookup {
  private waiting = new AbortController();

  /** `topics` are the topics that the records come from. They default to the pipeline's own. */
  constructor(
    private readonly input: InputConfig,
    log: Log,
    private readonly topics = input.registry?.topics ?? [],
  ) {
    const { registry } = input;
    if (registry && !stores.has(registry)) stores.set(registry, new SchemaStore(registry, input, log));
  }

  /** The store exists whenever it is used, because schemas are requested only if a registry is configured. */
  private get store(): SchemaStore {
    return stores.get(this.input.registry as RegistryConfig) as SchemaStore;
  }

  readonly find: FindSchemas = (requests) => this.store.resolve(requests, this.topics, this.waiting.signal);

  readonly findNow: FindSchemas = (requests) => this.store.resolveNow(requests, this.topics);

  /** Ends the current waits with an interruption. */
  cancel(): void {
    if (this.waiting.signal.aborted) return;
    this.stop();
    this.resume();
  }

  /** Ends the current waits, and keeps later calls from waiting until `resume` is called. */
  stop(): void {
    this.waiting.abort();
  }

  resume(): void {
    if (this.waiting.signal.aborted) this.waiting = new AbortController();
  }
}

function storesOf(inputs: Pick<InputConfig, 'registry'>[]): SchemaStore[] {
  return inputs.flatMap(({ registry }) => (registry && stores.get(registry)) ?? []);
}

/** Reports the schemas that the readers of these inputs are waiting for. */
export function registryProblems(inputs: Pick<InputConfig, 'registry'>[]): Problem[] {
  return storesOf(inputs).flatMap((store) => store.problems());
}

/** Carries out `freshet skip` for records that wait for a schema. It returns a reply, or undefined if none are waiting. */
export function skipSchemas(inputs: Pick<InputConfig, 'registry'>[]): string | undefined {
  const done = storesOf(inputs).flatMap((store) => store.skip() ?? []);
  return done.length > 0 ? done.join(' ') : undefined;
}
