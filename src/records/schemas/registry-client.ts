import { once } from 'node:events';
import { get as httpGet, type IncomingMessage } from 'node:http';
import { get as httpsGet, type RequestOptions } from 'node:https';
import { FreshetError, messageOf } from '../../base/errors.js';
import { readSecret, readSecurity, readTlsOptions } from '../../base/secrets.js';
import type { RegistryConfig } from './registry-settings.js';
import type { SchemaKey } from './wire-format.js';

export interface RegisteredSchema {
  type: string;
  text: string;
  /** The text of each referenced schema, in dependency order. */
  references: string[];
}

/**
 * - `unavailable`: the registry gave no valid response.
 * - `untrusted`: either side rejected the other's TLS certificate.
 * - `unauthenticated` and `forbidden`: the registry answered 401 or 403.
 * - `unknown`: the registry has no such schema.
 * - `unusable`: the registry has the schema, but it cannot decode any record.
 */
export type SchemaErrorKind = 'unavailable' | 'untrusted' | 'unauthenticated' | 'forbidden' | 'unknown' | 'unusable';

/** Says why a schema cannot be obtained. The message is a clause, and never quotes the registry's response or a secret. */
export class SchemaError extends Error {
  constructor(
    readonly kind: SchemaErrorKind,
    message: string,
  ) {
    super(message);
  }
}

interface SchemaResponse {
  schema: string;
  schemaType?: string;
  subject?: string;
  references?: { name: string; subject: string; version: number }[];
  ruleSet?: { encodingRules?: unknown[] };
  maxId?: number;
}

const MAX_REFERENCES = 200;
const MAX_ANSWER_BYTES = 16 << 20;
const MAX_REDIRECTS = 5;
const REQUEST_TIMEOUT_MS = 10_000;
/** Registries keep ids as signed 32-bit numbers, and answer a larger one with an error of their web server. */
const MAX_ID = 2 ** 31 - 1;

const isSchemaError = (error: unknown, ...kinds: SchemaErrorKind[]): error is SchemaError =>
  error instanceof SchemaError && kinds.includes(error.kind);

/** A reference without a context inherits that of the referring subject, as in ":.staging:clicks-value". */
function inContextOf(owner: string | undefined, subject: string): string {
  const [context = ''] = /^:\.[^:]*:/.exec(owner ?? '') ?? [];
  return subject.startsWith(':.') ? subject : context + subject;
}

async function bodyOf(response: IncomingMessage): Promise<string> {
  const parts: Buffer[] = [];
  let size = 0;
  for await (const part of response) {
    size += part.length;
    if (size > MAX_ANSWER_BYTES) throw new Error(`its answer is longer than ${MAX_ANSWER_BYTES} bytes`);
    parts.push(part);
  }
  return Buffer.concat(parts).toString();
}

/** Fetches schemas from a Confluent-compatible registry. A failure throws a SchemaError, and SchemaStore retries it. */
export class RegistryClient {
  /** The highest id that the registry is known to have assigned. */
  highestId = 0;

  /** `setting` is the path of its settings in the pipeline, for messages. */
  constructor(
    private readonly config: RegistryConfig,
    private readonly setting: string,
  ) {
    // An unreadable credentials file is a mistake in the settings, so it should fail at start-up.
    this.credentials();
  }

  async schema(key: SchemaKey, topics: string[]): Promise<RegisteredSchema> {
    const response = typeof key === 'number' ? await this.byId(key, topics) : await this.get(`schemas/guids/${key}`);
    if (response.ruleSet?.encodingRules?.length) throw new SchemaError('unusable', 'its records are encrypted');
    const references: string[] = [];
    await this.gatherReferences(response, new Set(), references);
    return { type: response.schemaType ?? 'AVRO', text: response.schema, references };
  }

  /**
   * Each context of a registry numbers its schemas from 1, and permissions are granted by subject. An id is therefore
   * requested under each topic's subject, as Confluent's deserializers do. If that fails, it is requested without a
   * subject, for producers that name subjects differently.
   */
  private async byId(id: number, topics: string[]): Promise<SchemaResponse> {
    if (id > MAX_ID) throw new SchemaError('unknown', 'no registry has such an id');
    const found: SchemaResponse[] = [];
    const errors: SchemaError[] = [];
    const fetchUnder = async (subject?: string): Promise<void> => {
      const query = new URLSearchParams({ ...(subject && { subject }), fetchMaxId: 'true' });
      try {
        found.push(await this.get(`schemas/ids/${id}?${query}`));
      } catch (error) {
        if (!isSchemaError(error, 'unknown', 'forbidden')) throw error;
        errors.push(error);
      }
    };
    for (const topic of topics) await fetchUnder(`${topic}-value`);
    if (found.length === 0) await fetchUnder();
    if (found.length === 0) throw errors.find(({ kind }) => kind === 'unknown') ?? errors[0];
    if (found.some(({ schema }) => schema !== found[0].schema))
      throw new SchemaError('unusable', 'the topics are in different contexts, where this id names different schemas');
    this.highestId = Math.max(this.highestId, id, Number(found[0].maxId) || 0);
    return found[0];
  }

  /** As in Confluent's clients, the first reference of each name counts. */
  private async gatherReferences(owner: SchemaResponse, names: Set<string>, texts: string[]): Promise<void> {
    for (const reference of owner.references ?? []) {
      if (names.has(reference.name)) continue;
      names.add(reference.name);
      if (names.size > MAX_REFERENCES) throw new SchemaError('unusable', `it has over ${MAX_REFERENCES} references`);
      const subject = inContextOf(owner.subject, reference.subject);
      const version = reference.version > 0 ? Number(reference.version) : 'latest';
      const path = `subjects/${encodeURIComponent(subject)}/versions/${version}?deleted=true`;
      const response = await this.get(path).catch((error: unknown) => {
        if (!isSchemaError(error, 'unknown', 'forbidden')) throw error;
        const what = error.kind === 'unknown' ? 'does not have' : 'does not let this user read';
        throw new SchemaError('unusable', `it refers to version ${version} of ${subject}, which the registry ${what}`);
      });
      await this.gatherReferences({ ...response, subject }, names, texts);
      texts.push(response.schema);
    }
  }

  private async get(path: string): Promise<SchemaResponse> {
    try {
      const { status, body } = await this.request(new URL(`${this.config.url.replace(/\/$/, '')}/${path}`));
      if (status === 401) throw new SchemaError('unauthenticated', 'HTTP 401');
      if (status === 403) throw new SchemaError('forbidden', 'HTTP 403');
      // A 404 without one of the registry's own codes comes from a proxy or a wrong URL, or from a registry without GUIDs.
      if (status === 404 && (/"error_code"\s*:\s*4040[123]\b/.test(body) || path.startsWith('schemas/guids/')))
        throw new SchemaError('unknown', 'HTTP 404');
      if (status !== 200) throw new Error(`HTTP ${status}`);
      const response = /^\s*\{/.test(body) ? (JSON.parse(body) as SchemaResponse) : undefined;
      if (typeof response?.schema !== 'string') throw new Error('its answer holds no schema');
      return response;
    } catch (error) {
      if (error instanceof SchemaError) throw error;
      if (error instanceof SyntaxError) throw new SchemaError('unavailable', 'its answer is not JSON');
      const { code, name } = error as NodeJS.ErrnoException;
      // OpenSSL wraps its reason in addresses and file names.
      const reason = /routines:\w*:([^:\n]+)/.exec(messageOf(error))?.[1] ?? (messageOf(error) || String(code));
      const isAboutTls = !(error instanceof FreshetError) && /certificate|altnames|unknown ca/i.test(reason);
      throw new SchemaError(isAboutTls ? 'untrusted' : 'unavailable', name === 'AbortError' ? 'no answer' : reason);
    }
  }

  private async request(first: URL): Promise<{ status: number | undefined; body: string }> {
    const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    let url = first;
    for (let redirects = 0; ; redirects++) {
      // Credentials go only to the origin that the settings name.
      const own = url.origin === first.origin ? this.credentials() : {};
      const headers = { accept: 'application/vnd.schemaregistry.v1+json, application/json', ...own.headers };
      const request = (url.protocol === 'https:' ? httpsGet : httpGet)(url, { ...own, headers, signal });
      // An error after the response has started also ends the body, and `bodyOf` throws it.
      request.on('error', () => {});
      const [response] = (await once(request, 'response')) as [IncomingMessage];
      const body = await bodyOf(response);
      const { statusCode: status = 0 } = response;
      const { location } = response.headers;
      if (status < 300 || status >= 400 || !location || redirects === MAX_REDIRECTS) return { status, body };
      url = new URL(location, url);
    }
  }

  /** Reads the credential files for every request, so that a renewed token or certificate takes effect at once. */
  private credentials(): RequestOptions {
    const { username, password, token, tls, cluster, identityPool } = this.config;
    const security = readSecurity(undefined, token, this.setting);
    const headers: Record<string, string> = {};
    if (security.token) headers.authorization = `Bearer ${security.token}`;
    if (username) {
      const secret = password ? readSecret(password, `${this.setting}.password`) : '';
      headers.authorization = `Basic ${Buffer.from(`${username}:${secret}`).toString('base64')}`;
    }
    if (cluster) headers['target-sr-cluster'] = cluster;
    if (identityPool) headers['confluent-identity-pool-id'] = identityPool;
    return { headers, ...readTlsOptions(tls, this.setting) };
  }
}
