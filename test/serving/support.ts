import { execFile } from 'node:child_process';
import { expect } from 'vitest';
import { start, succeed, until } from '../support/cli.js';

/** Two ids that JSON.parse would make one. Only the first is ever clicked. */
export const LONG_IDS = ['9007199254740993', '9007199254740992'];

/** JSON text with a category, a number, a nested field and a long id. */
export function impression(n, { labelled = true } = {}) {
  const label = labelled ? `"click":${1 - (n % 2)},` : '';
  const price = (1.5 + ((n * 37) % 101) / 7).toFixed(2);
  return `{${label}"user":${LONG_IDS[n % 2]},"site":"site${n % 7}","price":${price},"ad":{"size":"s${n % 3}"}}`;
}

export const impressions = (count, options?) => Array.from({ length: count }, (_, n) => impression(n, options));
export const INPUT = { label: 'click', categorical: ['user'], crosses: [['site', 'ad.size']] };

/** What `freshet predict` says of these lines. */
export const printed = async (model, lines) =>
  (await succeed(['predict', model, '-'], { input: lines.join('\n') })).trimEnd().split('\n').map(Number.parseFloat);

/** Adds the calls of a client to a process that serves. */
export function withClient(running) {
  const address = async () => (await running.logged(/Predictions at (\S+)\/v1/))[1];
  const post = async (route, body, headers?) => {
    const text = typeof body === 'string' ? body : JSON.stringify(body);
    const response = await fetch(`${await address()}/v1/${route}`, { method: 'POST', body: text, headers });
    return { status: response.status, ...(await response.json()) };
  };
  return Object.assign(running, {
    address,
    post,
    /** The records are JSON text, and are sent as they are. */
    predict: (records, headers?) => post('predict', `{"instances":[${records}]}`, headers),
    grpcAddress: async () => (await running.logged(/gRPC predictions on (\S+)/))[1],
    model: async () => (await fetch(`${await address()}/v1/model`)).json(),
    ready: () => until('a model', async () => (await running.model()).ready),
  });
}

/** A busy machine must not turn an answer into a missed deadline. */
export const PATIENT = ['--set', 'serving.timeout=60s'];

export const serve = (target, ...args) =>
  withClient(start(['serve', target, '--listen', '127.0.0.1:0', ...PATIENT, ...args]));

/** Runs grpcurl, which learns the service by reflection: { code, stdout, stderr }. */
export function grpcurl(address, call, request?, flags = ['-plaintext']) {
  const data = request ? ['-d', JSON.stringify(request)] : [];
  return new Promise((resolve) =>
    execFile('grpcurl', ['-max-time', '30', ...flags, ...data, address, call], (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    ),
  );
}

export async function grpcCall(address, call, request, flags?) {
  const { code, stdout, stderr } = await grpcurl(address, call, request, flags);
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}

export const PREDICT = 'freshet.v1.Predictor/Predict';
export const HEALTH = 'grpc.health.v1.Health/Check';
export const asTexts = (records) => records.map((text) => ({ text }));
