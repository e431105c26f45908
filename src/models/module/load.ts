import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { messageOf, stackLocationOf, usageError } from '../../base/errors.js';
import { registerModule } from './module.js';

/** Runs a user's code in this thread. The path must come from the operator: never from a peer, nor from a stored file. */
export async function loadModelModule(modulePath: string): Promise<void> {
  const path = resolve(modulePath);
  let loaded: { default?: object };
  try {
    loaded = await import(pathToFileURL(path).href);
  } catch (error) {
    const remedy = error instanceof SyntaxError ? '"node --check" on the file shows the line' : 'Check the file';
    throw usageError(
      `model.module: ${path} does not load${stackLocationOf(error)}: ${messageOf(error)}. ${remedy}.`,
      error,
    );
  }
  registerModule(path, { ...loaded.default, ...loaded });
}
