// Apicurio Registry, from Maven Central, on loopback and with its schemas in memory.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { freePort, QUICK_JVM } from './kafka/broker.mjs';

const run = promisify(execFile);
const VERSION = '2.3.1.Final';
const NAME = `apicurio-registry-app-${VERSION}`;
const HOME = join(import.meta.dirname, '../../.cache', NAME);

export async function installApicurio() {
  if (existsSync(HOME)) return;
  const draft = `${HOME}.${process.pid}`;
  mkdirSync(draft, { recursive: true });
  const artifact = `io.apicurio:apicurio-registry-app:${VERSION}:tar.gz:all`;
  await run('mvn', ['-q', '-B', 'dependency:copy', `-Dartifact=${artifact}`, `-DoutputDirectory=${draft}`], {
    cwd: draft,
  });
  await run('tar', ['xzf', `${NAME}-all.tar.gz`], { cwd: draft });
  rmSync(join(draft, `${NAME}-all.tar.gz`));
  if (existsSync(HOME)) rmSync(draft, { recursive: true });
  else renameSync(draft, HOME);
}

/** Resolves once it listens. `url` is that of its Confluent-compatible API. */
export async function startApicurio() {
  await installApicurio();
  const port = await freePort();
  const settings = ['-Dquarkus.http.host=127.0.0.1', `-Dquarkus.http.port=${port}`];
  const child = spawn('java', [...QUICK_JVM, ...settings, '-jar', join(HOME, `${NAME}-runner.jar`)]);
  const exited = once(child, 'close');
  let output = '';
  await new Promise((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr])
      stream.on('data', (text) => {
        output = (output + text).slice(-10_000);
        if (output.includes('Listening on')) resolve();
      });
    exited.then(() => reject(new Error(`Apicurio ended:\n${output}`)), reject);
  });
  return {
    url: `http://127.0.0.1:${port}/apis/ccompat/v6`,
    async stop() {
      child.kill('SIGKILL');
      await exited;
    },
  };
}
