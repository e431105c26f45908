import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync, readSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export const CLI = join(import.meta.dirname, '../../dist/freshet.js');
const LONGEST_WAIT_MS = 600_000;
const children = new Set();
process.on('exit', () => {
  for (const child of children) child.kill('SIGKILL');
});

/** How often each contender runs. BENCH_ROUNDS sets it for every benchmark. */
export const rounds = (usual) => Number(process.env.BENCH_ROUNDS ?? usual);

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Says what is being done. Only the tables go to standard output. */
export const progress = (text) => console.error(`${process.uptime().toFixed(0).padStart(4)} s  ${text}`);

/** Reads a file into the system's cache, which may have dropped it, so that no contender is timed waiting for the disk. */
export function warm(file) {
  const descriptor = openSync(file);
  const room = Buffer.allocUnsafe(1 << 20);
  while (readSync(descriptor, room) > 0);
  closeSync(descriptor);
  return file;
}

/** Starts a process, and follows its time and its resident memory (through Linux's /proc). */
export function launch(command, args) {
  const words = [command, ...args].map((word) => basename(String(word)).replace(/\s+/g, ' '));
  progress(words.join(' ').slice(0, 240));
  const startedAt = performance.now();
  const child = spawn(command, args.map(String), { stdio: ['ignore', 'pipe', 'pipe'] });
  children.add(child);
  const memory = (field) => {
    try {
      return (
        1024 *
        Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))?.[1] ?? 0)
      );
    } catch {
      return 0;
    }
  };
  const run = {
    child,
    output: '',
    peakBytes: 0,
    residentBytes: () => memory('VmRSS'),
    seconds: () => (performance.now() - startedAt) / 1000,
    async until(probe, every = 20) {
      for (
        const deadline = Date.now() + LONGEST_WAIT_MS;
        Date.now() < deadline && children.has(child);
        await sleep(every)
      ) {
        const found = await probe();
        if (found) return found;
      }
      throw new Error(`${args.join(' ')} did not get there:\n${run.output}`);
    },
    logged: async (pattern) => (await run.until(() => pattern.exec(run.output)))[1],
    stop() {
      run.peakBytes = Math.max(run.peakBytes, memory('VmHWM'));
      child.kill();
      return run.ended;
    },
  };
  const sampler = setInterval(() => {
    run.peakBytes = Math.max(run.peakBytes, memory('VmHWM'));
  }, 100);
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => {
      run.output = (run.output + chunk).slice(-20_000);
    });
  }
  run.ended = new Promise((resolve, reject) => {
    child.on('close', (code) => {
      clearInterval(sampler);
      children.delete(child);
      if (code === 0) resolve({ seconds: run.seconds(), peakBytes: run.peakBytes, output: run.output });
      else reject(new Error(`${args.join(' ')} failed:\n${run.output}`));
    });
  });
  return run;
}

export const freshet = (...args) => launch(process.execPath, [CLI, ...args]);
export const summaryOf = ({ output }) => JSON.parse(/^\{"examples.*$/m.exec(output)[0]);
export const statusOf = async (run) =>
  (await fetch(`${await run.logged(/Metrics at (\S+)\/metrics/)}/v1/status`)).json();

export async function startShard(index, of, ...args) {
  const shard = freshet('shard', '--index', index, '--of', of, '--listen', '127.0.0.1:0', ...args);
  return Object.assign(shard, { address: await shard.logged(/listening on ([^\s,]+)/) });
}

export const megabytes = (bytes) => `${Math.round(bytes / 2 ** 20)} MB`;

export function printTable(heading, rows) {
  const line = (cells) => `| ${cells.join(' | ')} |`;
  console.log(`\n${[line(heading), line(heading.map(() => '---')), ...rows.map(line)].join('\n')}`);
}

/** A target's cell. One that is missed also makes the benchmark exit 1. */
export function verdict(target, isMet) {
  if (!isMet) process.exitCode = 1;
  return `${target}: ${isMet ? 'met' : 'MISSED'}`;
}
