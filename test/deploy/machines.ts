// Containers as plain processes. Only hosts and paths change: ports, commands and pipeline files stay as deployed.
import { randomInt } from 'node:crypto';
import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { globSync } from 'tinyglobby';
import { expect } from 'vitest';
import { ROOT, scratch, start, until } from '../support/cli.js';

export const deployed = (...path) => join(ROOT, 'deploy', ...path);

/** The Dockerfile's stages, each a list of [instruction, its text]. */
export const stages = () =>
  readFileSync(deployed('Dockerfile'), 'utf8')
    .split(/^FROM .*$/m)
    .slice(1)
    .map((stage) => [...stage.matchAll(/^([A-Z]+) (.*)$/gm)].map(([, name, text]) => [name, text]));

/** What the build stage leaves, made from this checkout's own build. */
function borrowBuild(built) {
  const { files } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  for (const file of globSync(['package.json', ...files], { cwd: ROOT }))
    cpSync(join(ROOT, file), join(built, 'package', file));
  symlinkSync(join(ROOT, 'node_modules'), join(built, 'node_modules'));
  return built;
}

/** Lays out the last stage under `root`, from what the build stage left in `built`. */
export function layOutImage(root, built) {
  const last = stages().at(-1);
  for (const [, text] of last.filter(([name]) => name === 'COPY')) {
    const [, from, to] = text.split(' ');
    const source = from.replace(/^\/build/, built);
    const target = join(root, to);
    mkdirSync(dirname(target), { recursive: true });
    if (from.endsWith('node_modules')) symlinkSync(source, target);
    else cpSync(source, target, { recursive: true });
  }
  const { ENTRYPOINT, ENV } = Object.fromEntries(last);
  return {
    entrypoint: JSON.parse(ENTRYPOINT).map((word) => (word.startsWith('/') ? join(root, word) : word)),
    env: Object.fromEntries(ENV.split(' ').map((pair) => pair.split('='))),
  };
}

/** Gives each of these hosts a loopback address and a root folder of its own. */
export function network(hosts) {
  const folder = scratch();
  const subnet = `127.${randomInt(1, 255)}.${randomInt(256)}`;
  const addressOf = (host) => {
    expect(hosts, 'the hosts that the deployment defines').toContain(host);
    return `${subnet}.${hosts.indexOf(host) + 1}`;
  };
  const image = layOutImage(folder('image'), borrowBuild(folder('build')));

  function machine(host) {
    const mounts = [];
    const self = {
      address: addressOf(host),
      /** Makes a path of the container exist: as an empty folder, or as a copy of `source`. It gives the real path. */
      mount(path, source?) {
        const real = join(folder(host), path);
        mounts.push(path);
        if (source) cpSync(source, real, { recursive: true });
        else mkdirSync(real, { recursive: true });
        return real;
      },
      /** A word of a command, or a variable's value, as it must read outside the container. */
      translate: (text) =>
        String(text)
          .replace(/\b(0\.0\.0\.0|127\.0\.0\.1)\b/g, self.address)
          .replace(/\b[a-z][\w.-]*(?=:\d{4}\b)/g, addressOf)
          .replace(/(?<=^|=)\/.*/, (path) => {
            if (!mounts.some((mount) => path.startsWith(mount))) throw new Error(`${host} mounts nothing at ${path}`);
            return join(folder(host), path);
          }),
      translateAll: (values) =>
        Object.fromEntries(Object.entries(values).map(([name, value]) => [name, self.translate(value)])),
      /** Runs the image with these arguments and variables. `outside` has variables that are already right. */
      run(args, env = {}, outside = {}) {
        const [program, ...first] = image.entrypoint;
        // The root file system is read-only, so there is a temporary folder only if one is mounted.
        const variables = { ...image.env, TMPDIR: join(folder(host), 'tmp'), ...self.translateAll(env), ...outside };
        return start([...first, ...args.map(self.translate)], { program, env: variables });
      },
    };
    return self;
  }
  return { addressOf, machine };
}

/** Like `until`, but it fails as soon as one of these processes has ended, and shows their logs. */
export async function whileRunning(processes, what, probe) {
  const hasEnded = () => processes.some(({ code }) => code !== undefined);
  const logs = () => processes.map(({ stderr }) => stderr.slice(-1500)).join('\n');
  const found = await until(
    () => `${typeof what === 'function' ? what() : what}:\n${logs()}`,
    () => hasEnded() || probe(),
  );
  expect(hasEnded(), logs()).toBe(false);
  return found;
}

export const predict = (address, instances, token?) =>
  fetch(`http://${address}/v1/predict`, {
    method: 'POST',
    headers: token ? { authorization: `Bearer ${token}` } : {},
    body: JSON.stringify({ instances }),
  });

/** Stops processes with SIGTERM, as a supervisor does. Each must exit 0. */
export async function stopCleanly(processes) {
  for (const { code, stderr } of await Promise.all(processes.map((one) => one.stop()))) expect(code, stderr).toBe(0);
}
