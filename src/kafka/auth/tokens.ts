import { FreshetError, messageOf } from '../../base/errors.js';
import type { Log } from '../../base/log.js';
import { within } from '../../base/waiting.js';

/** The longest that a request for a token may take. */
export const TOKEN_TIMEOUT_MS = 10_000;
/** How long a login waits for a new token while the old one is still valid. */
const RENEWAL_WAIT_MS = 2000;
/** After a failure, callers receive the same error for this long, so that they do not flood the issuer. */
const RETRY_AFTER_MS = 500;

/** The lifetime is in milliseconds, counted from the time of the request. */
export interface IssuedToken {
  value: string;
  lifetime: number;
}

/** The times are epoch milliseconds, because a token also ages while the machine is suspended. */
export interface Token {
  value: string;
  receivedAt: number;
  renewAt: number;
  expiresAt: number;
}

/** The issuer is unavailable, so a retry may succeed. A refusal is a FreshetError instead. Neither contains a secret. */
export class TokenUnavailable extends Error {
  override name = 'TokenUnavailable';

  constructor(
    problem: string,
    readonly remedy: string,
  ) {
    super(problem);
  }
}

/**
 * Shares one bearer token among connections. The first use after half of its lifetime renews it, so no timer is needed.
 */
export class TokenCache {
  private token: Token | undefined;
  private renewal: Promise<Token> | undefined;
  private failedAt: number | undefined;
  private hasWarned = false;

  constructor(private readonly issue: () => Promise<IssuedToken>) {}

  /** Returns a valid token. While renewal fails, it returns the old token and logs one warning. */
  async get(log?: Log): Promise<Token> {
    const old = this.token;
    const now = Date.now();
    if (!old || now >= old.expiresAt) return this.renew();
    if (now < old.renewAt) return old;
    const renewed = this.renew().catch((error: unknown) => this.warn(error, old, log));
    const token = await within(RENEWAL_WAIT_MS, renewed);
    return token ?? (Date.now() < old.expiresAt ? old : this.renew());
  }

  /** Forgets a token that a server has refused. */
  discard(token: Token): void {
    if (this.token === token) this.token = undefined;
  }

  private renew(): Promise<Token> {
    if (this.failedAt !== undefined && performance.now() - this.failedAt >= RETRY_AFTER_MS) {
      this.failedAt = undefined;
      this.renewal = undefined;
    }
    this.renewal ??= this.request().then(
      (token) => {
        this.token = token;
        this.renewal = undefined;
        this.hasWarned = false;
        return token;
      },
      (error: unknown) => {
        this.failedAt = performance.now();
        throw error;
      },
    );
    return this.renewal;
  }

  private async request(): Promise<Token> {
    const requestedAt = Date.now();
    const { value, lifetime } = await this.issue();
    return { value, receivedAt: Date.now(), renewAt: requestedAt + lifetime / 2, expiresAt: requestedAt + lifetime };
  }

  private warn(error: unknown, { expiresAt }: Token, log: Log | undefined): undefined {
    if (this.hasWarned || !log) return;
    this.hasWarned = true;
    const reason = error instanceof FreshetError ? error.message : `Cannot renew the token: ${messageOf(error)}.`;
    log.warn(`${reason} The current token is used until it expires.`, { expires: new Date(expiresAt).toISOString() });
  }
}
