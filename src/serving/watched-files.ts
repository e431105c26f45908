import { extname } from 'node:path';
import type { Problem } from '../base/health.js';
import type { StrongFeature } from '../learning/model.js';
import type { ModelSource, ModelState, Predictor } from './predictor.js';
import { noSuchModel } from './refusal.js';
import type { WatchedFile } from './watched-file.js';

/** Returns the path at which a model is published under its own name: `clicks.model` has `clicks.NAME.model` beside it. */
export function fileOfModel(path: string, name: string): string {
  const extension = extname(path);
  return `${path.slice(0, path.length - extension.length)}.${encodeURIComponent(name)}${extension}`;
}

/** The champion's published file, and one for each model that a request may name. */
export class WatchedFiles implements ModelSource {
  constructor(
    private readonly champion: WatchedFile,
    private readonly named: Map<string, WatchedFile>,
  ) {}

  /** A request that names the champion gets the champion's file too, because only that file respects a hold. */
  current(name?: string): Predictor {
    if (name === undefined || name === this.champion.name) return this.champion.current();
    const file = this.named.get(name);
    if (file) return file.current();
    throw noSuchModel(name, [...this.named.keys()]);
  }

  state(): ModelState {
    return this.champion.state();
  }

  problems(): Problem[] {
    return this.champion.problems();
  }

  strongest(limit: number): Promise<StrongFeature[]> {
    return this.champion.strongest(limit);
  }

  async close(): Promise<void> {
    await Promise.all([this.champion, ...this.named.values()].map((file) => file.close()));
  }
}
