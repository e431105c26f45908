import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, mkdtemp, readdir, realpath, rm, symlink } from 'node:fs/promises';
import { connect, createServer, type Server } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { FreshetError, failure, messageOf } from '../errors.js';

/** The longest socket path that every Unix accepts. */
const MAX_SOCKET_PATH = 100;

class FolderInUse extends FreshetError {
  constructor(folder: string) {
    super('failed', `${folder} is in use by another Freshet process. Stop that one, or choose another state folder.`);
  }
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

/** Whether some process has the folder just now. */
export async function isLocked(folder: string): Promise<boolean> {
  const unlock = await lockFolder(folder).catch((error: unknown) => {
    if (!(error instanceof FolderInUse)) throw error;
  });
  await unlock?.();
  return unlock === undefined;
}

/**
 * Makes this process the only user of a folder until the result is called. The lock is a listening socket in the folder.
 * The kernel closes it when the process dies, however that happens, and a frozen process still holds it. Each claimant
 * listens before it looks for others, so two can never both succeed.
 */
export async function lockFolder(folder: string): Promise<() => Promise<void>> {
  const inUse = new FolderInUse(folder);
  let shortcut: string | undefined;
  try {
    await mkdir(folder, { recursive: true });
    if (process.platform === 'win32') {
      const id = createHash('sha256')
        .update(await realpath(folder))
        .digest('hex');
      const pipe = await listen(`\\\\?\\pipe\\freshet-${id}`).catch(() => Promise.reject(inUse));
      return async () => void pipe.close();
    }
    const own = `.lock-${randomBytes(6).toString('hex')}`;
    let base = folder;
    if (Buffer.byteLength(join(folder, own)) > MAX_SOCKET_PATH) {
      shortcut = await mkdtemp(join(tmpdir(), 'freshet-'));
      base = join(shortcut, 'state');
      await symlink(await realpath(folder), base);
    }
    const server = await listen(join(base, own));
    const release = async (): Promise<void> => {
      server.close();
      await rm(join(folder, own), { force: true });
    };
    for (const other of (await readdir(folder)).filter((name) => name.startsWith('.lock-') && name !== own)) {
      if (await isHeld(join(base, other))) {
        await release();
        throw inUse;
      }
      await rm(join(folder, other), { force: true });
    }
    return release;
  } catch (error) {
    if (error instanceof FreshetError) throw error;
    throw failure(
      `Cannot use ${folder} for state: ${messageOf(error)}. Choose a writable folder on a local disk.`,
      error,
    );
  } finally {
    if (shortcut) await rm(shortcut, { recursive: true, force: true });
  }
}
