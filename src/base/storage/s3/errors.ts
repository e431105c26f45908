import { FreshetError } from '../../errors.js';
import { S3Error, type S3Fault } from '../storage.js';

export type Action = 'read' | 'write' | 'list' | 'delete';

/** What the SDK and Node's sockets put on their errors. */
interface RequestError extends Error {
  code?: string;
  $metadata?: { httpStatusCode?: number };
}

const RIGHTS: Record<Action, string> = {
  read: 's3:GetObject and s3:ListBucket',
  write: 's3:PutObject',
  list: 's3:ListBucket',
  delete: 's3:DeleteObject',
};

const NETWORK_CODE =
  /^(ECONN|E\w+UNREACH$|ENETDOWN$|ENOTFOUND$|EAI_AGAIN$|EPIPE$|ETIMEDOUT$|ERR_STREAM_PREMATURE_CLOSE$)/;
const TIMEOUT_NAMES = ['TimeoutError', 'RequestTimeout', 'AbortError'];
const PASSING_STATUSES = [408, 429, 500, 502, 503, 504];
const NETWORK_REMEDY = 'Check the network, and AWS_ENDPOINT_URL if it is set';

type Diagnosis = [fault: S3Fault, cause: string, remedy: string];

/** An answer to HEAD has no body, so only its status is known. */
function answerOf({ name, message }: RequestError, status: number): string {
  const hasBody = !/^(Unknown|\d+$)/.test(name) && !/^Unknown/.test(message);
  return hasBody ? `S3 answered ${name} (${message.split('\n')[0].replace(/\.$/, '')})` : `S3 answered ${status}`;
}

function diagnoseAnswer(error: RequestError, status: number, action: Action): Diagnosis {
  const answer = answerOf(error, status);
  if (PASSING_STATUSES.includes(status)) return ['unavailable', answer, 'Try again once it has recovered'];
  if (error.name === 'NoSuchBucket') return ['refused', 'there is no such bucket', 'Check its name'];
  if (error.name === 'NoSuchKey' || error.name === 'NotFound')
    return ['missing', 'there is no such object', 'Check the bucket and the key'];
  if (status === 412 || error.name === 'ConditionalRequestConflict')
    return ['changed', 'it was replaced meanwhile', 'Try again once nothing else writes it'];
  if (status === 401 || status === 403)
    return [
      'refused',
      `access is denied: ${answer}`,
      `Check the AWS credentials, and that they allow ${RIGHTS[action]}`,
    ];
  return ['refused', answer, 'Check the path, the AWS credentials, AWS_REGION and AWS_ENDPOINT_URL'];
}

function diagnose(error: RequestError, action: Action): Diagnosis {
  const { name, code = '', $metadata } = error;
  // A connection may fail after the status has arrived, so these come first.
  if (TIMEOUT_NAMES.includes(name) && !code) return ['unavailable', 'S3 did not answer in time', NETWORK_REMEDY];
  if (NETWORK_CODE.test(code)) return ['unavailable', `the connection to S3 failed (${code})`, NETWORK_REMEDY];
  // A role's credentials come from a service, which can have an outage of its own.
  if (name === 'CredentialsProviderError')
    return [
      'unavailable',
      `the AWS SDK has no credentials (${error.message})`,
      'Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give the machine a role',
    ];
  if ($metadata?.httpStatusCode) return diagnoseAnswer(error, $metadata.httpStatusCode, action);
  return [
    'refused',
    error.message.split('\n')[0],
    'Check AWS_ENDPOINT_URL, AWS_REGION and the certificate of the endpoint',
  ];
}

/** Turns what the SDK threw into an error that names the path, the cause and the remedy. */
export function explain(error: unknown, action: Action, path: string): FreshetError {
  if (error instanceof FreshetError) return error;
  const [fault, cause, remedy] = diagnose(error as RequestError, action);
  return new S3Error(fault, `Cannot ${action} ${path}: ${cause}. ${remedy}.`);
}
