// A real S3 server, MinIO, on loopback, and a proxy in front of it that makes faults.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { devNull, tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  CreateBucketCommand,
  GetObjectCommand,
  ListMultipartUploadsCommand,
  PutObjectCommand,
  paginateListObjectsV2,
  S3Client,
} from '@aws-sdk/client-s3';
import { afterAll, beforeEach, vi } from 'vitest';
import { until } from './cli.js';
import { needs } from './needs.js';
import { freeAddresses } from './ports.js';

const CREDENTIALS = { accessKeyId: 'freshet-test', secretAccessKey: 'freshet-test-secret' };

/** All that the AWS SDK reads, so that it can find neither the machine's own account nor any other host. */
export const awsEnvironment = (endpoint) => ({
  ...Object.fromEntries(
    Object.keys(process.env).flatMap((name) => (name.startsWith('AWS_') ? [[name, undefined]] : [])),
  ),
  AWS_ENDPOINT_URL: endpoint,
  AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
  AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_CONFIG_FILE: devNull,
  AWS_SHARED_CREDENTIALS_FILE: devNull,
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
});

async function startMinio() {
  const [address] = await freeAddresses(1);
  const folder = mkdtempSync(join(tmpdir(), 'freshet-minio-'));
  const args = ['server', join(folder, 'data'), '--address', address, '--certs-dir', join(folder, 'certs'), '--quiet'];
  const env = {
    PATH: process.env.PATH,
    HOME: folder,
    MINIO_ROOT_USER: CREDENTIALS.accessKeyId,
    MINIO_ROOT_PASSWORD: CREDENTIALS.secretAccessKey,
    MINIO_UPDATE: 'off',
    MINIO_BROWSER: 'off',
  };
  const child = spawn('minio', args, { env, stdio: 'ignore' });
  const exited = once(child, 'close');

  async function close() {
    child.kill('SIGKILL');
    await exited;
    rmSync(folder, { recursive: true, force: true });
  }

  return { url: `http://${address}`, close };
}

/**
 * Passes requests on to `target`, and lists them in `requests`. `fault(request)` may return one of:
 * - `{ drop: true }`: the connection is cut before the request reaches the server;
 * - `{ status }`: the proxy answers with that status itself;
 * - `{ cutAfter }` or `{ stallAfter }`: the answer is cut, or falls silent, after that many bytes of its body;
 * - `{ loseAnswer: true }`: the server carries the request out, and the connection is cut in place of its answer.
 * It may also be asynchronous, to hold the request back.
 */
async function startProxy(target) {
  const proxy = { url: '', requests: [], fault: (_request) => undefined, close };

  function relay(answer, outgoing, { cutAfter, stallAfter, loseAnswer }) {
    if (loseAnswer) return answer.resume().on('end', () => outgoing.destroy());
    outgoing.writeHead(answer.statusCode, answer.headers);
    let allowed = cutAfter ?? stallAfter;
    if (allowed === undefined) return answer.pipe(outgoing);
    answer.on('end', () => allowed >= 0 && outgoing.end());
    answer.on('data', (bytes) => {
      if (allowed < 0) return;
      const passed = bytes.subarray(0, allowed);
      allowed -= bytes.length;
      const isCut = allowed < 0 && cutAfter !== undefined;
      outgoing.write(passed, () => isCut && outgoing.destroy());
    });
  }

  const server = createServer(async (incoming, outgoing) => {
    const { method, url, headers } = incoming;
    proxy.requests.push({ method, url, headers });
    const fault = (await proxy.fault({ method, url, headers })) ?? {};
    if (fault.drop) return outgoing.destroy();
    if (fault.status) return incoming.resume().on('end', () => outgoing.writeHead(fault.status).end());
    const forwarded = request(target, { method, path: url, headers }, (answer) => relay(answer, outgoing, fault));
    forwarded.on('error', () => outgoing.destroy());
    outgoing.on('close', () => outgoing.writableFinished || forwarded.destroy());
    incoming.pipe(forwarded);
  });

  function close() {
    server.close();
    server.closeAllConnections();
  }

  await once(server.listen(0, '127.0.0.1'), 'listening');
  proxy.url = `http://127.0.0.1:${server.address().port}`;
  return proxy;
}

/**
 * Call this at the top of a test file. It starts one server for the file, and gives each test a new bucket. This process
 * and its children reach the server through `s3.proxy`, whereas `put`, `get`, `keys` and `uploads` go to it directly.
 */
export function useS3() {
  let minio: Awaited<ReturnType<typeof startMinio>> | undefined;
  let buckets = 0;
  const s3 = {
    proxy: undefined,
    client: undefined,
    bucket: '',
    url: (key = '') => `s3://${s3.bucket}/${key}`,
    /** Returns the object's s3:// path. */
    async put(Key, Body) {
      await s3.client.send(new PutObjectCommand({ Bucket: s3.bucket, Key, Body }));
      return s3.url(Key);
    },
    async get(Key) {
      const { Body } = await s3.client.send(new GetObjectCommand({ Bucket: s3.bucket, Key }));
      return Buffer.from(await Body.transformToByteArray());
    },
    async keys() {
      const keys = [];
      for await (const { Contents = [] } of paginateListObjectsV2({ client: s3.client }, { Bucket: s3.bucket }))
        keys.push(...Contents.map(({ Key }) => Key));
      return keys;
    },
    /** The multipart uploads to a key that are neither complete nor aborted. */
    async uploads(Prefix) {
      return (await s3.client.send(new ListMultipartUploadsCommand({ Bucket: s3.bucket, Prefix }))).Uploads ?? [];
    },
  };

  beforeEach(async (context) => {
    needs(context, 'minio');
    minio ??= await startMinio();
    s3.proxy ??= await startProxy(minio.url);
    for (const [name, value] of Object.entries(awsEnvironment(s3.proxy.url))) vi.stubEnv(name, value);
    s3.client ??= new S3Client({
      endpoint: minio.url,
      region: 'us-east-1',
      credentials: CREDENTIALS,
      requestChecksumCalculation: 'WHEN_REQUIRED',
    });
    s3.bucket = `bucket-${++buckets}`;
    await until('MinIO to start', () => s3.client.send(new CreateBucketCommand({ Bucket: s3.bucket })));
    s3.proxy.requests = [];
    s3.proxy.fault = () => undefined;
  });

  afterAll(async () => {
    s3.client?.destroy();
    s3.proxy?.close();
    await minio?.close();
  });

  return s3;
}
