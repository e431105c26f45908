import { access, constants, mkdir, realpath, stat } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { messageOf, quote, usageError } from '../../base/errors.js';
import { InUse, Lock, type LockSpec, shortHash, waitForLock } from '../../base/lock.js';
import { checkWritable } from '../../base/storage/files.js';
import { isS3 } from '../../base/storage/paths.js';
import type { Model, ModelHeader, Publication } from '../../learning/model.js';
import { peekModel, writeModel } from '../../learning/model-file.js';
import type { PublisherIdentity } from '../../training/serving/published-model.js';
import { isSameWriter, ownerOf, writerOf } from '../../training/serving/published-model.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';

/** The lock around a replacement is held only to read the header and rename the file. */
const REPLACE_WAIT_MS = 10_000;

/** A lock is a socket, which some file systems do not support. There only the file's header keeps other writers out. */
async function lockIfPossible(spec: LockSpec, milliseconds: number): Promise<Lock | undefined> {
  try {
    return await waitForLock(() => Lock.take(spec), { milliseconds });
  } catch (error) {
    if (error instanceof InUse) throw error;
    return undefined;
  }
}

/** The file that a pipeline publishes. No other pipeline may write it, and no older model replaces a newer one. */
export class PublishedFile {
  private lock: Lock | undefined;

  private constructor(
    readonly path: string,
    private readonly writer: PublisherIdentity,
    /** It is undefined on S3, where a conditional write takes the place of the locks. */
    private readonly lockLocation?: Pick<LockSpec, 'folder' | 'prefix'>,
  ) {}

  /** Checks at start-up that the path is writable and is not another pipeline's, so that the run fails early. */
  static async claim(path: string, config: PipelineConfig): Promise<PublishedFile> {
    if (!isS3(path)) return PublishedFile.claimOnDisk(path, config);
    await checkWritable(path);
    const file = new PublishedFile(path, writerOf(config));
    await file.currentHeader();
    return file;
  }

  private static async claimOnDisk(path: string, config: PipelineConfig): Promise<PublishedFile> {
    try {
      await mkdir(dirname(path), { recursive: true });
      await access(dirname(path), constants.W_OK);
      if ((await stat(path).catch(() => undefined))?.isDirectory()) throw new Error('it is a folder');
    } catch (error) {
      const remedy = 'Name a file in a writable folder';
      throw usageError(`publish.file: ${path} cannot be written: ${messageOf(error)}. ${remedy}.`, error);
    }
    const target = await realpath(path).catch(() => path);
    const prefix = `.freshet-${shortHash(basename(target))}-`;
    const file = new PublishedFile(path, writerOf(config), { folder: dirname(target), prefix });
    await file.currentHeader();
    const inUseMessage = `publish.file: another running pipeline publishes ${path}. Give each pipeline a file of its own.`;
    const spec = { folder: dirname(target), prefix: `${prefix}owner-`, owner: ownerOf(config), inUseMessage };
    file.lock = await lockIfPossible(spec, 0).catch((error: unknown) =>
      Promise.reject(usageError(inUseMessage, error)),
    );
    return file;
  }

  /** Returns undefined if there is no model file, and throws if another pipeline published the file. */
  async currentHeader(): Promise<ModelHeader | undefined> {
    const header = await peekModel(this.path);
    const other = header?.publication;
    if (!other || isSameWriter(other, this.writer)) return header;
    const { pipeline } = this.writer;
    const naming = pipeline === 'default' ? 'without a name' : 'of the same name';
    const owner =
      other.pipeline === pipeline
        ? `another pipeline ${naming}, which has another group or other topics`
        : `the pipeline ${quote(other.pipeline)}, and this one is ${quote(pipeline)}`;
    throw usageError(
      `publish.file: ${this.path} is published by ${owner}. ` +
        'Give each pipeline a file of its own. If that pipeline is retired, remove the file.',
    );
  }

  /** Writes a model, unless the file holds a newer one. Returns whether it did. */
  async replace(model: Model, origin: Omit<Publication, keyof PublisherIdentity>): Promise<boolean> {
    if (await this.isNewerThan(origin)) return false;
    let isReplaced = true;
    const publication = { ...this.writer, ...origin };
    await writeModel(this.path, { ...model, publication }, async (moveIntoPlace) => {
      // Another trainer may have published while this one was writing.
      const lock = await this.lockForReplacing();
      try {
        isReplaced = !(await this.isNewerThan(origin));
        if (isReplaced) await moveIntoPlace();
      } finally {
        await lock?.close();
      }
    });
    return isReplaced;
  }

  async close(): Promise<void> {
    await this.lock?.close();
  }

  private async lockForReplacing(): Promise<Lock | undefined> {
    if (!this.lockLocation) return undefined;
    const { folder, prefix } = this.lockLocation;
    const inUseMessage = 'another trainer has been replacing it for too long. Check whether that one is frozen.';
    return lockIfPossible({ folder, prefix: `${prefix}write-`, inUseMessage }, REPLACE_WAIT_MS);
  }

  private async isNewerThan({ progress }: Pick<Publication, 'progress'>): Promise<boolean> {
    const published = (await this.currentHeader())?.publication?.progress;
    if (!progress || published?.lineage !== progress.lineage) return false;
    // A rollback raises the generation, and its model is the newer one even though it has fewer examples.
    return published.generation === progress.generation && published.examples > progress.examples;
  }
}
