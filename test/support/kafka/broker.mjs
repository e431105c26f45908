// Apache Kafka in KRaft mode, from Maven Central's jars, on loopback.
import { execFile, spawn, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

const run = promisify(execFile);
export const JARS = join(import.meta.dirname, '../../../.cache/kafka-4.1.1');
/** These start the broker sooner, and leave more of the cores to what is being tested. */
export const QUICK_JVM = [
  ...['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-Xms256m', '-XX:MetaspaceSize=128m', '-XX:-UsePerfData'],
  ...['-XX:+UnlockDiagnosticVMOptions', '-XX:-BytecodeVerificationRemote'],
];
const LOGGING = `-Dlog4j2.configurationFile=${join(import.meta.dirname, 'log4j2.properties')}`;

/** Why no broker can be started here, or undefined if one can. */
export function whyNoBroker() {
  const java = spawnSync('java', ['-version'], { encoding: 'utf8' });
  if (!(Number(/version "(\d+)/.exec(java.stderr ?? '')?.[1]) >= 17)) return 'Java 17 or later is not installed';
  if (!existsSync(JARS) && spawnSync('mvn', ['--version']).status !== 0)
    return 'Maven, which fetches the jars, is not installed';
}

export async function fetchJars() {
  if (existsSync(JARS)) return;
  const draft = `${JARS}.${process.pid}`;
  const pom = join(import.meta.dirname, 'pom.xml');
  await run('mvn', [
    '-q',
    '-B',
    '-f',
    pom,
    'dependency:copy-dependencies',
    '-DincludeScope=runtime',
    `-DoutputDirectory=${draft}`,
  ]);
  if (existsSync(JARS)) rmSync(draft, { recursive: true });
  else renameSync(draft, JARS);
}

/** Ports below the range that the system hands out, so that none is taken while its server restarts. */
export async function freePort() {
  for (let tries = 0; tries < 100; tries++) {
    const port = 12_000 + Math.floor(Math.random() * 20_000);
    const server = createServer();
    try {
      await once(server.listen(port, '127.0.0.1'), 'listening');
      await once(server.close(), 'close');
      return port;
    } catch {}
  }
  throw new Error('no free port');
}

/**
 * Starts a broker. `listeners` maps more listener names to protocols, as { SECURE: 'SASL_SSL' }, and their addresses
 * come back in `addresses`. `properties` and `formatArguments` add to its settings and to those of its storage.
 * `advertised` maps listener names to the addresses of proxies in front of them.
 * With `joins`, another broker, it is in that one's cluster under its own `id`, and has no controller of its own.
 */
export async function startBroker({
  port,
  folder,
  listeners = {},
  advertised = {},
  properties = {},
  formatArguments = [],
  jvm = QUICK_JVM,
  joins,
  id = 1,
} = {}) {
  await fetchJars();
  const home = folder ?? mkdtempSync(join(tmpdir(), 'freshet-kafka-'));
  mkdirSync(home, { recursive: true });
  const protocols = { PLAINTEXT: 'PLAINTEXT', CONTROLLER: 'PLAINTEXT', ...listeners };
  const addresses = {};
  for (const name of Object.keys(protocols))
    addresses[name] = `127.0.0.1:${(name === 'PLAINTEXT' && port) || (await freePort())}`;
  const urlsOf = (byName) =>
    Object.entries(byName)
      .filter(([name]) => !joins || name !== 'CONTROLLER')
      .map(([name, address]) => `${name}://${address}`)
      .join();
  const settings = {
    'node.id': id,
    'process.roles': joins ? 'broker' : 'broker,controller',
    listeners: urlsOf(addresses),
    'advertised.listeners': urlsOf({ ...addresses, ...advertised }),
    'controller.listener.names': 'CONTROLLER',
    'controller.quorum.voters': `1@${(joins?.addresses ?? addresses).CONTROLLER}`,
    'listener.security.protocol.map': Object.entries(protocols)
      .map((pair) => pair.join(':'))
      .join(),
    'log.dirs': join(home, 'data'),
    'offsets.topic.replication.factor': 1,
    'offsets.topic.num.partitions': 1,
    'transaction.state.log.replication.factor': 1,
    'transaction.state.log.num.partitions': 1,
    'transaction.state.log.min.isr': 1,
    'group.initial.rebalance.delay.ms': 0,
    'group.min.session.timeout.ms': 1000,
    'broker.heartbeat.interval.ms': 500,
    'broker.session.timeout.ms': 4000,
    'log.cleaner.backoff.ms': 500,
    'log.cleaner.dedupe.buffer.size': 8 << 20,
    ...properties,
  };
  const file = join(home, 'server.properties');
  writeFileSync(
    file,
    Object.entries(settings)
      .map((pair) => `${pair.join('=')}\n`)
      .join(''),
  );
  const java = [...jvm, '-Xmx512m', '-cp', join(JARS, '*')];
  const clusterId = joins?.clusterId ?? `A${randomBytes(16).toString('base64url').slice(1)}`;
  if (!existsSync(join(home, 'data/meta.properties'))) {
    await run('java', [...java, 'kafka.tools.StorageTool', 'format', '-t', clusterId, '-c', file, ...formatArguments]);
  }
  let child;
  const broker = {
    address: addresses.PLAINTEXT,
    addresses,
    clusterId,
    pid: () => child.pid,
    async start() {
      child = spawn('java', [LOGGING, ...java, 'kafka.Kafka', file], {
        stdio: ['ignore', 'pipe', 'pipe'],
      });
      let output = '';
      await new Promise((resolve, reject) => {
        const listen = (chunk) => {
          output = (output + chunk).slice(-100_000);
          if (output.includes('Kafka Server started')) resolve();
        };
        child.stdout.on('data', listen);
        child.stderr.on('data', listen);
        child.on('exit', () => reject(new Error(`The broker did not start:\n${output.slice(-4000)}`)));
      });
    },
    /** Stops the process, and keeps its data for `start`. */
    async halt(signal = 'SIGTERM') {
      if (child.exitCode !== null || child.signalCode !== null) return;
      child.kill(signal);
      await once(child, 'exit');
    },
    async close() {
      await broker.halt(folder ? 'SIGTERM' : 'SIGKILL');
      if (!folder) rmSync(home, { recursive: true, force: true });
    },
  };
  process.once('exit', () => child?.kill('SIGKILL'));
  await broker.start();
  return broker;
}
