import type { FastifyError, FastifyInstance, FastifyRequest } from 'fastify';
import { isSameSecret } from '../base/access.js';
import { FreshetError, messageOf, quote, usageError } from '../base/errors.js';
import type { Log } from '../base/log.js';
import { rateLimited } from '../base/rate-limited.js';
import { tokenIn } from './http-listener.js';

/** `message` is for the operator, and the rest for scripts. */
export type CommandReply = { message: string } & Record<string, unknown>;

/** What an operator can ask of a running trainer. A usage error becomes a 400, a failure a 409, and an interruption a 503. */
export interface Command {
  /** The fields that the request's body may have. Each is a string. */
  fields?: string[];
  run(fields: Record<string, string | undefined>): Promise<CommandReply>;
}

export type Commands = Record<string, Command>;

export interface CommandAccess {
  pipeline: string;
  token: string | undefined;
  isLoopback: boolean;
  log: Log;
}

export const COMMAND_ROUTE = '/v1/commands/:name';
const FAILURES = { usage: [400, 'invalid'], failed: [409, 'failed'], interrupted: [503, 'unavailable'] } as const;

/** Returns the status and the message with which to deny a command, or undefined if the caller may send it. */
function denialOf({ headers }: FastifyRequest, { token, isLoopback }: CommandAccess): [number, string] | undefined {
  // Any web page can make a browser post here, using a remembered password or a host name that resolves to loopback.
  if (headers.origin !== undefined || headers['sec-fetch-site'] !== undefined)
    return [403, 'Commands are not taken from a browser. Use the command line, or curl.'];
  if (token ? isSameSecret(tokenIn(headers.authorization), token) : isLoopback) return undefined;
  if (!token) return [403, 'Beyond loopback, commands need a token. Set admin.token or serving.token, and send it.'];
  return [401, 'The token is wrong or missing. Give --token-file, or the header "Authorization: Bearer TOKEN".'];
}

function statusAndCodeOf(error: FastifyError): readonly [status: number, code: string] {
  if (error instanceof FreshetError) return FAILURES[error.code];
  const status = error.statusCode ?? 500;
  return [status, status < 500 ? 'invalid' : 'error'];
}

function fieldsOf(body: Buffer | undefined, allowed: string[]): Record<string, string | undefined> {
  let fields: unknown;
  try {
    fields = body?.length ? JSON.parse(body.toString()) : {};
  } catch {
    // Invalid JSON gets the same error as any other body that is not an object.
  }
  if (typeof fields !== 'object' || fields === null || Array.isArray(fields))
    throw usageError('The body is not a JSON object. Send one, or nothing.');
  for (const [name, value] of Object.entries(fields)) {
    if (!allowed.includes(name))
      throw usageError(`The field ${quote(name)} is not expected here. This command takes ${allowed.join(', ')}.`);
    if (typeof value !== 'string') throw usageError(`${name}: expected text.`);
  }
  return fields as Record<string, string>;
}

/** The route checks its own token, which may differ from the token for predictions. Commands run one at a time. */
export function addCommandRoutes(app: FastifyInstance, commands: Commands, access: CommandAccess): void {
  const { pipeline, log } = access;
  const logDenial = rateLimited((line) => log.warn(line));
  let running: string | undefined;
  app.post<{ Params: { name: string }; Body: Buffer | undefined }>(COMMAND_ROUTE, {
    onRequest(request, reply, done) {
      // By default, curl labels any body as a form.
      request.raw.headers['content-type'] = 'application/json';
      const [status, message] = denialOf(request, access) ?? [];
      if (!status) return done();
      logDenial(`Refused a command from ${request.ip}: ${message}`);
      if (status === 401) reply.header('www-authenticate', 'Bearer');
      reply.code(status).send({ error: { code: 'unauthorized', message } });
    },
    errorHandler(error: FastifyError, _, reply) {
      const [status, code] = statusAndCodeOf(error);
      if (status === 500) log.error(`A command failed: ${error.stack}`);
      reply.code(status).send({ error: { code, message: messageOf(error) } });
    },
    async handler({ params: { name }, body, ip }, reply) {
      if (!Object.hasOwn(commands, name)) {
        const known = Object.keys(commands).join(', ') || 'none, since it does not learn online';
        const message = `This process has no command ${quote(name)}. It has ${known}.`;
        return reply.code(404).send({ error: { code: 'invalid', message } });
      }
      const { pipeline: intended, ...fields } = fieldsOf(body, ['pipeline', ...(commands[name].fields ?? [])]);
      if (intended !== undefined && intended !== pipeline)
        throw usageError(`This is the pipeline ${quote(pipeline)}, and not ${quote(intended)}. Check the address.`);
      if (running) throw new FreshetError('interrupted', `The command ${running} is under way. Try again after it.`);
      log.info('Running a command', { command: name, from: ip });
      running = name;
      try {
        return await commands[name].run(fields);
      } finally {
        running = undefined;
      }
    },
  });
}
