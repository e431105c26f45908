import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, realpath, rm, symlink } from 'node:fs/promises';
import { connect, createServer, type Server } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { FreshetError, failure, messageOf } from './errors.js';
import { requireLocal } from './storage/paths.js';
import { sleep } from './waiting.js';

/** The longest socket path that every Unix accepts. */
const MAX_SOCKET_PATH = 100;
const CHECK_EVERY_MS = 1000;
const RETRY_MS = 100;

/** Another process holds the lock. */
export class InUse extends FreshetError {
  constructor(message: string) {
    super('failed', message);
  }
}

export interface LockSpec {
  folder: string;
  /** Starts the name of the lock's socket, and so distinguishes the locks of one folder. */
  prefix: string;
  /** Processes that give the same owner share the lock. Without one it is exclusive. */
  owner?: string;
  /** The message of the InUse error. */
  inUseMessage: string;
}

async function listen(path: string): Promise<Server> {
  const server = createServer((socket) => socket.destroy()).unref();
  await once(server.listen(path), 'listening');
  return server;
}

async function isHeld(path: string): Promise<boolean> {
  const socket = connect(path);
  try {
    await once(socket, 'connect');
    return true;
  } catch (error) {
    return !['ECONNREFUSED', 'ENOENT', 'ENOTSOCK'].includes((error as NodeJS.ErrnoException).code ?? '');
  } finally {
    socket.destroy();
  }
}

export const shortHash = (text: string): string => createHash('sha256').update(text).digest('hex').slice(0, 8);

/**
 * A lock between processes, held by listening on a socket in a folder. The operating system closes the socket however
 * the process dies, and a frozen process still holds it. Each process listens before it looks for other sockets, so two
 * can never both succeed.
 */
export class Lock {
  private server: Server | undefined;
  /** The socket's path. It is unset on Windows, which uses a named pipe. */
  private path: string | undefined;
  private timer: NodeJS.Timeout | undefined;
  private renewal: Promise<void> | undefined;

  private constructor(private readonly spec: LockSpec) {}

  /** Throws InUse if another process holds the lock. */
  static async take(spec: LockSpec): Promise<Lock> {
    const lock = new Lock(spec);
    await lock.claim();
    // A failure can be ignored here, because every writer to the folder also calls `ensure` and reports it.
    lock.timer = setInterval(() => lock.ensure().catch(() => {}), CHECK_EVERY_MS).unref();
    return lock;
  }

  /** Recreates the folder and the lock if they have been deleted. */
  async ensure(): Promise<void> {
    if (this.path && !existsSync(this.path))
      this.renewal ??= this.claim().finally(() => {
        this.renewal = undefined;
      });
    await this.renewal;
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    await this.renewal?.catch(() => {});
    await this.release();
    this.path = undefined;
  }

  private async release(): Promise<void> {
    this.server?.close();
    this.server = undefined;
    if (this.path) await rm(this.path, { force: true }).catch(() => {});
  }

  private async claim(): Promise<void> {
    const { folder, prefix, owner, inUseMessage } = this.spec;
    await this.release();
    await mkdir(folder, { recursive: true });
    if (process.platform !== 'win32') return this.claimSocket();
    if (owner) return;
    const pipe = `\\\\?\\pipe\\freshet-${shortHash(await realpath(folder))}${prefix}`;
    this.server = await listen(pipe).catch(() => Promise.reject(new InUse(inUseMessage)));
  }

  private async claimSocket(): Promise<void> {
    const { folder, prefix, owner, inUseMessage } = this.spec;
    const ownPrefix = owner ? `${prefix}${shortHash(owner)}-` : prefix;
    const own = ownPrefix + randomBytes(6).toString('hex');
    this.path = join(folder, own);
    const isTooLong = Buffer.byteLength(this.path) > MAX_SOCKET_PATH;
    const shortcut = isTooLong ? await mkdtemp(join(tmpdir(), 'freshet-')) : undefined;
    const base = shortcut ? join(shortcut, 'state') : folder;
    try {
      if (shortcut) await symlink(await realpath(folder), base);
      this.server = await listen(join(base, own));
      for (const other of (await readdir(folder)).filter((name) => name.startsWith(prefix) && name !== own)) {
        if (!(await isHeld(join(base, other)))) await rm(join(folder, other), { force: true });
        else if (!owner || !other.startsWith(ownPrefix)) throw new InUse(inUseMessage);
      }
    } catch (error) {
      await this.release();
      throw error;
    } finally {
      if (shortcut) await rm(shortcut, { recursive: true, force: true });
    }
  }
}

export interface LockWait {
  milliseconds: number;
  signal?: AbortSignal;
  /** Called once, when the lock is first found to be in use. */
  onWait?(): void;
}

/** Tries to take a lock until its holder releases it or the time is up. */
export async function waitForLock(take: () => Promise<Lock>, wait: LockWait): Promise<Lock> {
  const deadline = performance.now() + wait.milliseconds;
  for (let attempt = 0; ; attempt++) {
    try {
      return await take();
    } catch (error) {
      if (!(error instanceof InUse) || performance.now() >= deadline || wait.signal?.aborted) throw error;
    }
    if (attempt === 0) wait.onWait?.();
    // Two processes that try at once both fail. `retry` has fixed delays, so they would collide again.
    await sleep(RETRY_MS * Math.random(), wait.signal);
  }
}

/** Makes this process the only user of a state folder, which it creates if need be. */
export async function lockFolder(folder: string): Promise<Lock> {
  requireLocal('A state folder', folder);
  const refusal = `${folder} is in use by another Freshet process. Stop that one, or choose another state folder.`;
  try {
    return await Lock.take({ folder, prefix: '.lock-', inUseMessage: refusal });
  } catch (error) {
    if (error instanceof FreshetError) throw error;
    const remedy = 'Choose a writable folder on a local disk, with state.dir or --state';
    throw failure(`Cannot use ${folder} for state: ${messageOf(error)}. ${remedy}.`, error);
  }
}

/** Whether any process holds the folder's lock. */
export async function isLocked(folder: string): Promise<boolean> {
  try {
    await (await lockFolder(folder)).close();
    return false;
  } catch (error) {
    if (error instanceof InUse) return true;
    throw error;
  }
}
