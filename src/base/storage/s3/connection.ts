import { S3Client } from '@aws-sdk/client-s3';
import { usageError } from '../../errors.js';
import { retry } from '../../retry.js';
import { splitS3Path } from '../paths.js';
import { hasFault, S3Error } from '../storage.js';
import { type Action, explain } from './errors.js';

/** All are in milliseconds. */
export interface Timeouts {
  /** A connection that cannot be opened, or that carries no byte, for this long is given up. */
  silence: number;
  /** The limit on a request that does not wait out an outage, with the SDK's own retries. */
  quickRequest: number;
  /** A transfer waits this long for S3 to come back. */
  outage: number;
}

export const TIMEOUTS: Timeouts = { silence: 15_000, quickRequest: 10_000, outage: 60_000 };

/** AWS redirects from this region to a bucket's own, and other servers take it by default. */
const DEFAULT_REGION = 'us-east-1';

type Request<Result> = (client: S3Client, options: { abortSignal?: AbortSignal }) => Promise<Result>;

/** Returns the bucket and the key of a path that must name one object. */
export function objectAt(path: string): { Bucket: string; Key: string } {
  const object = splitS3Path(path);
  if (object.Key === '' || object.Key.endsWith('/')) throw usageError(`${path} is a folder. Name a file in it.`);
  return object;
}

/** The SDK's client, with limits on waiting and with errors that a user can act on. */
export class S3Connection {
  /** Until S3 has answered once, a wrong endpoint is likelier than an outage, and is reported at once. */
  private hasAnswered = false;

  private constructor(
    private readonly client: S3Client,
    private readonly timeouts: Timeouts,
  ) {}

  static async open(timeouts: Timeouts): Promise<S3Connection> {
    // A client without options shows what the SDK finds in the environment and in ~/.aws.
    const { config } = new S3Client({});
    const client = new S3Client({
      region: await config.region().catch(() => process.env.AWS_DEFAULT_REGION || DEFAULT_REGION),
      followRegionRedirects: true,
      // Other servers than AWS seldom have a host name for each bucket.
      forcePathStyle: Boolean(await config.serviceConfiguredEndpoint?.()),
      // Many of them also refuse the SDK's newer checksums. Uploads carry Content-MD5 instead.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
      requestHandler: { connectionTimeout: timeouts.silence, socketTimeout: timeouts.silence },
    });
    return new S3Connection(client, timeouts);
  }

  /** Makes a request whose caller must learn of an outage soon. */
  quickly<Result>(action: Action, path: string, request: Request<Result>): Promise<Result> {
    return this.attempt(action, path, request, AbortSignal.timeout(this.timeouts.quickRequest));
  }

  /** Repeats a request through an outage, until it succeeds, the time is up or the signal aborts. */
  async patiently<Result>(
    action: Action,
    path: string,
    request: Request<Result>,
    signal?: AbortSignal,
  ): Promise<Result> {
    const result = await retry(() => this.attempt(action, path, request, signal), {
      timeout: this.timeouts.outage,
      signal,
      isRetryable: (error) => this.hasAnswered && hasFault(error, 'unavailable'),
      report: () => {},
    });
    if (signal?.aborted) throw new S3Error('unavailable', `Cannot ${action} ${path}: it has been closed.`);
    return result as Result;
  }

  private async attempt<Result>(
    action: Action,
    path: string,
    request: Request<Result>,
    abortSignal: AbortSignal | undefined,
  ): Promise<Result> {
    try {
      const result = await request(this.client, { abortSignal });
      this.hasAnswered = true;
      return result;
    } catch (error) {
      throw explain(error, action, path);
    }
  }
}
