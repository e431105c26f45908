import { copyFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './cli.js';
import { service } from './kafka/topics.js';

/**
 * A file of pipelines/ as arguments for a command: its copy in a scratch folder, where its state and output then go, and
 * `--set` for each of `changes`.
 */
export function shipped(name, folder, changes = {}) {
  // A process that is starting may be reading it.
  if (!existsSync(folder(name))) copyFileSync(join(ROOT, 'pipelines', name), folder(name));
  const settings = Object.entries({ 'http.listen': '127.0.0.1:0', 'training.workers': 1, ...changes });
  const textOf = (value) => (typeof value === 'object' ? JSON.stringify(value) : value);
  return [folder(name), ...settings.flatMap(([path, value]) => ['--set', `${path}=${textOf(value)}`])];
}

/** Starts `freshet run` on it. pipelines.test.ts looks for a call of this for every file. */
export function runShipped(name, folder, changes?, options?) {
  const [pipeline, ...args] = shipped(name, folder, changes);
  return service(pipeline, args, options);
}

/** Changes that point a shipped pipeline at a test's topic, in a group of the same name. */
export const onTopic = (topic, group = topic) => ({ 'source.kafka.topic': topic, 'source.kafka.group': group });
