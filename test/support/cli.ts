import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';

export const ROOT = join(import.meta.dirname, '../..');
export const fixture = (name) => join(ROOT, 'fixtures', name);

/** A folder that is removed after the test. `folder(name)` is a path in it; `folder(name, content)` also writes it. */
export function scratch() {
  const root = mkdtempSync(join(tmpdir(), 'freshet-test-'));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  return (name, content?) => {
    const isText = typeof content === 'string' || content instanceof Uint8Array;
    if (content !== undefined) writeFileSync(join(root, name), isText ? content : JSON.stringify(content));
    return join(root, name);
  };
}

/** Polls until `probe` gives something truthy, and returns that. */
export async function until(what, probe, timeout = 60_000) {
  let last: unknown;
  // A long wait asks less often, since each probe takes time from what it waits for.
  for (const began = Date.now(); Date.now() < began + timeout; await sleep(Date.now() < began + 500 ? 50 : 125)) {
    try {
      const found = await probe();
      if (found) return found;
    } catch (error) {
      last = error;
    }
  }
  throw new Error(`Timed out waiting for ${typeof what === 'function' ? what() : what}`, { cause: last });
}

/** Starts the built CLI, or another `program`. It is killed when the test ends, if it still runs. */
export function start(args, { input, env = {}, cwd, program } = {}) {
  if (expect.getState().testPath?.endsWith('.unit.test.ts'))
    throw new Error('A unit test may not start a process. Drop ".unit" from the name of its file.');
  const [command, ...first] = program ? [program] : [process.execPath, join(ROOT, 'dist/freshet.js')];
  const child = spawn(command, [...first, ...args.map(String)], {
    cwd,
    // Node reads extra authorities before anything else, which can take longer than the rest of a short command.
    env: { ...process.env, NODE_EXTRA_CA_CERTS: undefined, ...env },
  });
  const running = {
    child,
    stdout: '',
    stderr: '',
    /** Resolves with `running` itself, which then has `code`. */
    exited: new Promise((resolve) => child.on('close', (code) => resolve(Object.assign(running, { code })))),
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return running.exited;
    },
    /** The first match in its log. */
    logged: (pattern) =>
      until(
        () => `${pattern} in:\n${running.stderr}`,
        () => pattern.exec(running.stderr),
      ),
    url: async () => (await running.logged(/Metrics at (\S+)\/metrics/))[1],
    status: async () => (await fetch(`${await running.url()}/v1/status`)).json(),
    metrics: async () => (await fetch(`${await running.url()}/metrics`)).text(),
  };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      running[name] += text;
    });
  }
  child.stdin.on('error', () => {});
  if (input !== null) child.stdin.end(input);
  onTestFinished(() => running.stop('SIGKILL'));
  return running;
}

/** Runs the built CLI to its end: { code, stdout, stderr }. */
export const freshet = (args, options?) => start(args, options).exited;

/** Its standard output; it must exit 0. */
export async function succeed(args, options?) {
  const { code, stdout, stderr } = await freshet(args, options);
  expect(code, stderr).toBe(0);
  return stdout;
}

export const train = async (args, options?) => JSON.parse(await succeed(['train', ...args, '--json'], options));

/** `inspect --weights`, as a map from key to { weight, count }. */
export async function weightsOf(...paths) {
  const lines = (await succeed(['inspect', ...paths, '--weights'])).split('\n').slice(0, -1);
  return new Map(
    lines
      .map((line) => line.split('\t'))
      .map(([key, weight, count]) => [key, { weight: Number(weight), count: Number(count) }]),
  );
}

/** Starts a shard process, and resolves once it listens. The result has its `address`. */
export async function startShard(index, of, args = [], options?) {
  const shard = start(['shard', '--index', index, '--of', of, '--listen', '127.0.0.1:0', ...args], options);
  return Object.assign(shard, { address: (await shard.logged(/listening on ([^\s,]+)/))[1] });
}

/** The sum of a metric's series whose labels contain `labels`, or undefined if it has none. */
export function metricValue(text, name, labels = '') {
  const lines = text.split('\n').filter((line) => line.startsWith(`${name}{`) && line.includes(labels));
  return lines.length > 0 ? lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0) : undefined;
}
