import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import '../../../src/app/components.js';
import { peekModel } from '../../../src/learning/model-file.js';
import { until } from '../../support/cli.js';

/** A record that is never clicked in `clicks`. */
export const PROBE = { ad: 'ad1', site: 'site1' };

/** Asks a running process for one prediction. The answer has its `status`, and the `examples` of the model that gave it. */
export async function ask(running, record = PROBE) {
  const body = JSON.stringify({ instances: [record] });
  const response = await fetch(`${await running.url()}/v1/predict`, { method: 'POST', body });
  const { predictions, version, error } = await response.json();
  return { status: response.status, prediction: predictions?.[0], examples: Number.parseInt(version, 10), error };
}

/** Requests predictions continuously until `stop` is called, which returns every answer that had status 200. */
export function keepAsking(running, record?) {
  const answers = [];
  let isStopped = false;
  const asking = (async () => {
    while (!isStopped) {
      const answer = await ask(running, record).catch(() => undefined);
      if (answer?.status === 200) answers.push(answer);
      await sleep(2);
    }
  })();
  const stop = async () => {
    isStopped = true;
    await asking;
    return answers;
  };
  onTestFinished(() => {
    isStopped = true;
  });
  return { answers, stop };
}

export async function readiness(running, query = '') {
  const response = await fetch(`${await running.url()}/readyz${query}`);
  return { status: response.status, text: await response.text() };
}

/** Waits until a process has this problem, and returns the problem with the whole `health` report. */
export function problemOf(running, code, check = () => true) {
  return until(
    () => `the problem ${code}, with:\n${running.stderr}`,
    async () => {
      const { health } = await running.status();
      const problem = health.problems.find((one) => one.code === code && check(one));
      return problem && { ...problem, health };
    },
  );
}

export const healthy = (running) =>
  until(
    () => `no problems, with:\n${running.stderr}`,
    async () => (await running.status()).health.problems.length === 0,
  );

export const examplesIn = async (path) => (await peekModel(path))?.examples;
