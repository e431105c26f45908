import type { Problem } from '../../base/health.js';
import type { Log } from '../../base/log.js';
import type { InputConfig } from '../settings.js';
import type { RegistryConfig } from './registry-settings.js';
import { SchemaStore, type Verdict, type Wanted } from './schema-store.js';

/** How a thread comes by schemas. A worker thread has its parent call a SchemaLookup. */
export type FindSchemas = (wanted: Wanted[]) => Promise<Verdict[]>;

/** All parts of a pipeline share its settings, and through them one store for each registry. */
const stores = new WeakMap<RegistryConfig, SchemaStore>();

/** One caller's use of the registry, on the main thread. */
export class SchemaLookup {
  private waiting = new AbortController();

  /** `topics` are those that the records come from, if not the pipeline's own. */
  constructor(
    private readonly input: InputConfig,
    log: Log,
    private readonly topics = input.registry?.topics ?? [],
  ) {
    const { registry } = input;
    if (registry && !stores.has(registry)) stores.set(registry, new SchemaStore(registry, input, log));
  }

  /** Only records under a registry ask for schemas. */
  private get store(): SchemaStore {
    return stores.get(this.input.registry as RegistryConfig) as SchemaStore;
  }

  readonly find: FindSchemas = (wanted) => this.store.resolve(wanted, this.topics, this.waiting.signal);

  readonly findNow: FindSchemas = (wanted) => this.store.resolveNow(wanted, this.topics);

  /** Ends the calls that wait just now, with an interruption. */
  cancel(): void {
    if (this.waiting.signal.aborted) return;
    this.halt();
    this.resume();
  }

  /** Also keeps later calls from waiting, until `resume`. */
  halt(): void {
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

/** An operator's order to reject the records that wait for a schema. It says what it did, or nothing if none wait. */
export function skipSchemas(inputs: Pick<InputConfig, 'registry'>[]): string | undefined {
  const done = storesOf(inputs).flatMap((store) => store.skip() ?? []);
  return done.length > 0 ? done.join(' ') : undefined;
}
