import { once } from 'node:events';
import { request as httpRequest, type IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { DEFAULT_ADDRESS, splitAddress } from '../../base/address.js';
import { failure, messageOf, quote, usageError } from '../../base/errors.js';
import { printable } from '../../base/printable.js';
import type { Flags } from '../../base/process.js';
import { printLines } from '../../base/process.js';
import { readSecurity } from '../../base/secrets.js';
import type { Secret } from '../../base/settings/values.js';
import type { CommandReply } from '../../serving/commands.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import { loadConfig } from '../settings/load.js';

/** A rollback reads whole checkpoints before it answers. */
const TIMEOUT_MS = 600_000;
const MAX_REPLY_BYTES = 1 << 20;

interface TrainerEndpoint {
  url: string;
  token?: Secret;
  pipeline?: string;
}

export const isUrl = (target: string): boolean => /^https?:\/\//i.test(target);

function endpointOf({ name, http, admin, serving }: PipelineConfig): TrainerEndpoint {
  const listen = admin.listen ?? http.listen ?? DEFAULT_ADDRESS;
  if (splitAddress(listen)?.port === 0)
    throw usageError('The pipeline listens on any free port. Give the URL from its log in place of the file.');
  const address = listen.replace(/^0\.0\.0\.0:/, '127.0.0.1:').replace(/^\[::\]:/, '[::1]:');
  const scheme = serving.tls && (admin.tls || !admin.listen) ? 'https' : 'http';
  return { url: `${scheme}://${address}`, token: admin.token ?? serving.token, pipeline: name };
}

/** Whatever listens at the address may have sent this, so nothing about it is certain. */
interface UncheckedReply {
  message?: unknown;
  error?: { message?: unknown };
}

async function readReply(response: IncomingMessage): Promise<UncheckedReply> {
  let text = '';
  for await (const part of response.setEncoding('utf8')) {
    text += part;
    if (text.length > MAX_REPLY_BYTES) return {};
  }
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}

export const printReply = (reply: CommandReply, { json }: Flags): Promise<void> =>
  printLines(json ? [JSON.stringify(reply)] : reply.message.split('\n').map(printable));

/** Sends a command to a running trainer, and prints the reply. `target` is the trainer's URL or pipeline file. */
export async function sendCommand(
  name: string,
  target = `http://${DEFAULT_ADDRESS}`,
  flags: Flags,
  fields: Record<string, string | undefined> = {},
): Promise<void> {
  const trainer: TrainerEndpoint = isUrl(target) ? { url: target } : endpointOf(await loadConfig(target, flags));
  const { tokenFile, tlsCa: ca, tlsCert: cert, tlsKey: key } = flags as Record<string, string | undefined>;
  const secret = tokenFile ? { file: tokenFile } : (trainer.token ?? (process.env.FRESHET_TOKEN || undefined));
  const { tls, token } = readSecurity({ ca, cert, key }, secret, 'admin');
  if (!URL.canParse(trainer.url)) throw usageError(`${quote(trainer.url)} is not a URL. Write it as http://HOST:PORT.`);
  const url = new URL(`${trainer.url.replace(/\/+$/, '')}/v1/commands/${name}`);
  let response: IncomingMessage;
  let reply: UncheckedReply;
  try {
    const request = (url.protocol === 'https:' ? httpsRequest : httpRequest)(url, {
      ...tls,
      method: 'POST',
      agent: false,
      signal: AbortSignal.timeout(TIMEOUT_MS),
      headers: { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) },
    });
    [response] = await once(request.end(JSON.stringify({ pipeline: trainer.pipeline, ...fields })), 'response');
    reply = await readReply(response);
  } catch (error) {
    const tlsHint = url.protocol === 'https:' ? ', and that --tls-ca signed its certificate' : '';
    const remedy = `Check that the pipeline runs there${tlsHint}`;
    throw failure(`No answer from ${url.origin}: ${messageOf(error)}. ${remedy}.`, error);
  }
  const { statusCode = 0 } = response;
  if (statusCode === 200 && typeof reply.message === 'string') return printReply(reply as CommandReply, flags);
  const problem = reply.error?.message ?? 'The reply is not from Freshet. Give the address of the status page.';
  const isUsageError = [400, 401, 403, 404].includes(statusCode);
  throw (isUsageError ? usageError : failure)(`${url.origin} answered ${statusCode}: ${problem}`);
}
