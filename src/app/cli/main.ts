import './head-start.js';
import '../components.js';
import { CommanderError } from 'commander';
import { FreshetError } from '../../base/errors.js';
import { createLog } from '../../base/log-output.js';
import { printable } from '../../base/printable.js';
import { createProgram } from './program.js';

// grpc-js would print, in a format of its own, the errors that Freshet reports anyway. It reads this when it is loaded.
process.env.GRPC_VERBOSITY ??= 'NONE';

// On Node 20 the AWS SDK would print seven lines about its future releases into the log.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';

let logsJson = false;

/** Prints the error that ends a command, and returns the exit code. */
function reportError(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  // An error from the system, such as a full disk, says all that a user needs. Any other is a defect, and needs its stack.
  const isExpected = error instanceof FreshetError || (error as NodeJS.ErrnoException).syscall !== undefined;
  const text = isExpected
    ? (error as Error).message
    : `unexpected error; please report it.\n${(error as Error).stack ?? error}`;
  if (logsJson) createLog({ logLevel: 'error', logFormat: 'json' }).error(text);
  else process.stderr.write(`freshet: ${text.split('\n').map(printable).join('\n')}\n`);
  return error instanceof FreshetError && error.code === 'usage' ? 2 : 1;
}

// A reader such as `head` may leave early, which is no failure. A log that nobody reads must not stop the service.
process.stdout.on('error', (error: NodeJS.ErrnoException) =>
  process.exit(error.code === 'EPIPE' ? 0 : reportError(error)),
);
process.stderr.on('error', () => {});

void createProgram()
  .hook('preAction', (_, command) => {
    logsJson = command.opts().logFormat === 'json';
  })
  .parseAsync()
  .then(() => 0, reportError)
  // Standard input, or a connection that is slow to close, must not keep a finished command alive.
  .then((code) => process.stdout.write('', () => process.stderr.write('', () => process.exit(code))));
