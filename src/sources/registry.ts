import { failure, interruption, messageOf } from '../errors.js';
import { malformed, Rejection } from '../features/rejection.js';
import type { Log } from '../log.js';
import { Patience } from '../waiting.js';

export interface RegistrySettings {
  url: string;
  /** The value of the Authorization header. */
  authorization: string | undefined;
  timeout: number;
}

interface Registered {
  schema: string;
  schemaType?: string;
  references?: { name: string; subject: string; version: number }[];
}

export interface RegisteredSchema {
  type: string;
  text: string;
  /** The schemas that it refers to, each after those that it needs itself. */
  references: string[];
}

const MAX_REFERENCES = 200;
const MAX_ANSWER_BYTES = 16 << 20;
const REQUEST_TIMEOUT_MS = 10_000;

/** Reads schemas through the REST API of a Confluent-compatible registry, and waits out its outages. */
export class SchemaRegistry {
  constructor(
    private readonly settings: RegistrySettings,
    private readonly log: Log,
  ) {}

  /** Throws a Rejection if the registry says that there is no such schema. */
  async schema(id: number, signal: AbortSignal): Promise<RegisteredSchema> {
    const references = new Map<string, string>();
    let requests = 0;
    const gather = async (owner: Registered): Promise<void> => {
      for (const { subject, version } of owner.references ?? []) {
        const path = `subjects/${encodeURIComponent(subject)}/versions/${Number(version)}?deleted=true`;
        if (references.has(path)) continue;
        if (++requests > MAX_REFERENCES) throw malformed(`schema ${id} has more than ${MAX_REFERENCES} references`);
        const referenced = await this.get(path, `a schema that schema ${id} refers to`, signal);
        await gather(referenced);
        references.set(path, referenced.schema);
      }
    };
    const registered = await this.get(`schemas/ids/${id}`, `schema ${id}`, signal);
    await gather(registered);
    return { type: registered.schemaType ?? 'AVRO', text: registered.schema, references: [...references.values()] };
  }

  private async get(path: string, what: string, signal: AbortSignal): Promise<Registered> {
    const { url, timeout } = this.settings;
    const patience = new Patience(timeout);
    while (!signal.aborted) {
      try {
        return await this.request(path, what);
      } catch (error) {
        if (error instanceof Rejection || (error as Error).name === 'FreshetError') throw error;
        const problem = `The schema registry at ${url} is unavailable (${messageOf((error as Error).cause ?? error)})`;
        const goesOn = await patience.wait(signal, () => this.log.warn(`${problem}. Consumption waits for it.`));
        if (!goesOn)
          throw failure(
            `${problem}, and input.registry.timeout has passed. Nothing was skipped; start again when it is back.`,
          );
      }
    }
    throw interruption('the wait for the schema registry was cut short');
  }

  private async request(path: string, what: string): Promise<Registered> {
    const { url, authorization } = this.settings;
    const response = await fetch(`${url.replace(/\/$/, '')}/${path}`, {
      headers: {
        accept: 'application/vnd.schemaregistry.v1+json, application/json',
        ...(authorization && { authorization }),
      },
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    });
    const parts: Uint8Array[] = [];
    let size = 0;
    for await (const part of response.body ?? []) {
      size += part.length;
      if (size > MAX_ANSWER_BYTES) throw new Error(`its answer is longer than ${MAX_ANSWER_BYTES} bytes`);
      parts.push(part);
    }
    const text = Buffer.concat(parts).toString();
    if (response.status === 401 || response.status === 403) {
      throw failure(
        `The schema registry at ${url} answered ${response.status}. Check input.registry.username and password.`,
      );
    }
    // Only the registry's own codes mean "no such schema". A bare 404 comes from a proxy or a wrong URL.
    if (response.status === 404 && /"error_code"\s*:\s*4040[123]\b/.test(text))
      throw malformed(`the registry does not know ${what}; check that the producer uses the same registry`);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const registered = JSON.parse(text) as Registered;
    if (typeof registered.schema !== 'string') throw new Error('its answer holds no schema');
    return registered;
  }
}
