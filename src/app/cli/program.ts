import { Command, InvalidArgumentError, Option } from 'commander';
import { componentsOf } from '../../base/components.js';
import type { Log } from '../../base/log.js';
import { createLog, LOG_FORMATS, LOG_LEVELS } from '../../base/log-output.js';
import { packageVersion } from '../../base/package-files.js';
import { listWithOr } from '../../base/suggest.js';
import { allExtensions, type RemoteCommand } from '../../training/extension.js';

/** A command's code loads only when it is called. */
const COMMANDS: Record<string, () => Promise<{ default(args: never, flags: never, log: Log): Promise<void> }>> = {
  run: () => import('./commands/run.js'),
  train: () => import('./commands/train.js'),
  predict: () => import('./commands/predict.js'),
  serve: () => import('./commands/serve.js'),
  check: () => import('./commands/check.js'),
  inspect: () => import('./commands/inspect.js'),
  shard: () => import('./commands/shard.js'),
  produce: () => import('./commands/produce.js'),
  export: () => import('./commands/export.js'),
  reshard: () => import('./commands/reshard.js'),
  seek: () => import('./commands/seek.js'),
  backup: () => import('./commands/backup.js'),
  restore: () => import('./commands/restore.js'),
  rollback: () => import('./commands/rollback.js'),
  schema: () => import('./commands/schema.js'),
};

/** The argument of a remote command, if it has one, comes before the trainer's pipeline file or URL. */
type TrainerCommand = Omit<RemoteCommand, 'argument'> & { argument?: string };

const TRAINER_COMMANDS: TrainerCommand[] = [
  { name: 'pause', description: 'pause a running pipeline’s learning, while serving continues' },
  { name: 'resume', description: 'resume a paused pipeline’s learning' },
  { name: 'skip', description: 'continue past the bad records that have stopped learning' },
  { name: 'release', description: 'end a hold or a rebuild, and serve the live model as it is' },
];

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

const number =
  (least: number, most: number, isWhole = true) =>
  (text: string): number => {
    const value = Number(text);
    if (text !== '' && value >= least && value <= most && (!isWhole || Number.isInteger(value))) return value;
    throw new InvalidArgumentError(`Give a ${isWhole ? 'whole ' : ''}number from ${least} to ${most}.`);
  };

const withSettings = (command: Command): Command =>
  command.option('--set <path=value>', 'override a pipeline setting (repeatable)', repeated);
const withPipeline = (command: Command, purpose: string): Command =>
  withSettings(command).option('--pipeline <file>', `a pipeline file, for ${purpose}`);
const MODULE_OPTION = ['--module <file>', 'the code of a model of your own'] as const;
const MODEL_OPTION = ['--model <name>', 'which of the shards’ models (default: the champion)'] as const;
const FORMAT_HELP = 'auto (the default), csv, criteo, libsvm, libffm, vw, json, ratings, avro or protobuf';

/** For the commands that a running trainer carries out. */
const toTrainer = (command: Command): Command =>
  withSettings(command)
    .option('--token-file <file>', 'the token (or set FRESHET_TOKEN); a pipeline file gives its own')
    .option('--tls-ca <file>', 'trust this authority')
    .option('--tls-cert <file>', 'show this client certificate')
    .option('--tls-key <file>', 'its key')
    .option('--json', 'print the answer as one line of JSON');

function addTrainerCommand(program: Command, { name, argument, description }: TrainerCommand): void {
  const command = program.command(name).description(description);
  if (argument) command.argument(`<${argument}>`);
  toTrainer(command.argument('[pipeline-or-url]')).action(async () => {
    const { sendCommand } = await import('./command-client.js');
    const values = command.processedArgs;
    await sendCommand(name, values.at(-1), command.opts(), argument ? { [argument]: values[0] } : {});
  });
}

function withLearning(command: Command): Command {
  return command
    .option('--workers <n>', 'worker threads')
    .option('--shards <n|addresses>', 'a number of embedded shards, or the addresses of shard processes')
    .option('--state <dir>', 'keep checkpoints here, and resume from them')
    .option('--test <data>', 'held-out rows to score at the end (repeatable)', repeated)
    .option('--out <model>', 'the model file to write at the end')
    .option('--predictions <file>', 'write each row’s prediction from before it was learned')
    .option('--json', 'print the summary as one line of JSON');
}

/** Every command and flag. */
export function createProgram(): Command {
  const version = packageVersion();
  const program = new Command('freshet')
    .description('Learn from a stream as it flows.')
    .version(version)
    .exitOverride();
  const define = (signature: string, description: string): Command => {
    const command = program.command(signature).description(description);
    return command.action(async () => {
      const { default: run } = await COMMANDS[command.name()]();
      await run(command.processedArgs as never, command.opts() as never, createLog(command.opts()));
    });
  };

  withSettings(withLearning(define('run <pipeline>', 'run a pipeline as a service')));

  const train = define('train <data...>', 'learn from files, globs or standard input (-), to their end')
    .option('--format <format>', FORMAT_HELP)
    .option('--label <column>', 'the label, by name or by position from 1')
    .option('--ignore <columns>', 'columns to leave out, by commas')
    .option('--categorical <columns>', "columns whose values are categories; '*' for all")
    .option('--numeric <columns>', "columns whose values are amounts; '*' for all")
    .option('--model <type>', `${listWithOr(componentsOf('model').map(({ name }) => name))}; the first is the default`)
    .option(...MODULE_OPTION)
    .option('--loss <loss>', 'logistic (the default), squared, softmax, hinge or squaredHinge')
    .option('--epochs <n>', 'passes over the data')
    .option('--seed <n>', 'the seed of all that is random');
  withPipeline(withLearning(train), 'its settings, but not its source, state, shards or outputs').option(
    '--into-pipeline',
    'learn into the state or the shards of that pipeline',
  );

  withPipeline(
    define('predict <model> <data...>', 'print a prediction for each row')
      .option('--format <format>', FORMAT_HELP)
      .option(...MODULE_OPTION),
    'its schema or module',
  );

  const serve = define('serve <pipeline-or-model>', 'answer predictions from live shards or from a model file')
    .option('--listen <host:port>', 'the address for HTTP (default: 127.0.0.1:9464)')
    .option(...MODULE_OPTION)
    .option('--grpc <host:port>', 'also serve gRPC here')
    .option('--admin <host:port>', 'move metrics and probes here')
    .option('--tls-cert <file>', 'serve TLS with this PEM certificate')
    .option('--tls-key <file>', 'its key')
    .option('--tls-ca <file>', 'require client certificates from this authority')
    .option('--token-file <file>', 'require this bearer token')
    .option('--insecure', 'listen beyond loopback with neither a token nor client certificates');
  withPipeline(serve, 'the settings with which a model file is served');

  withSettings(
    define('check <pipeline>', 'validate a pipeline, reach its broker and shards, and show how it reads records'),
  );

  define('inspect <model-or-state...>', 'summarise a model file or state folders')
    .option(...MODEL_OPTION)
    .option('--weights', 'print key, weight, count and name, one key a line')
    .option('--vectors', 'the same, and after them all of a key’s weights: its factors, or one for each class')
    .option('--top <n>', 'how many of the strongest features to list', number(1, 100_000), 20)
    .option('--json', 'print the summary as one line of JSON');

  define('shard', 'run one parameter-server shard')
    .requiredOption('--index <i>', 'which shard this is, from 0', number(0, 1023))
    .requiredOption('--of <n>', 'how many shards there are', number(1, 1024))
    .option('--listen <host:port>', 'the address for gRPC', '127.0.0.1:7001')
    .option('--module <file>', 'the code of a model of your own, if it has an update rule')
    .option('--state <dir>', 'keep checkpoints here, and resume from them')
    .option('--tls-cert <file>', 'serve TLS with this PEM certificate')
    .option('--tls-key <file>', 'its key')
    .option('--tls-ca <file>', 'require client certificates from this authority')
    .option('--token-file <file>', 'require this token (or set FRESHET_SHARD_TOKEN)')
    .option('--insecure', 'listen beyond loopback with neither a token nor client certificates');

  const produce = define('produce [data...]', 'send files, or simulated clicks, to a topic')
    .option('--simulate', 'send simulated clicks')
    .option('--brokers <addresses>', 'the brokers (default: 127.0.0.1:9092)')
    .option('--topic <topic>', 'the topic, which is created if it is missing')
    .option('--partitions <n>', 'the partitions of a topic that is created', number(1, 10_000))
    .option('--out <file>', 'write to a file, or to - for standard output, and not to a topic')
    .option('--rate <n>', 'examples a second', number(0.001, 1e9, false))
    .option('--examples <n>', 'stop after this many', number(1, 1e15))
    .option('--per-record <n>', 'examples in each record, as lines', number(1, 2000), 1)
    .option('--key <column>', 'key each record by this column, and partition as Java does')
    .option('--gzip', 'compress record batches')
    .option('--format <format>', 'of the files; or json (the default), csv or vw for the simulator')
    .option('--fields <n>', 'the simulator’s fields', number(2, 200))
    .option('--seed <n>', 'the simulator’s seed');
  withPipeline(produce, 'its brokers, topic and credentials');

  const live = 'its shards’ addresses, TLS and token';
  withPipeline(define('export [state-or-address...]', 'make a model file from state folders or live shards'), live)
    .option('--shards <addresses>', 'the addresses of live shards')
    .option(...MODEL_OPTION)
    .option('--live', 'write the live model even while it is rebuilding, uneven, or held by the guard')
    .option('--factors', 'write the ids, biases and factors of a nomad model as CSV, from its file or its state')
    .requiredOption('--out <model>', 'the model file to write');

  define('reshard <state...>', 'turn the state of N shards into that of M')
    .requiredOption('--shards <m>', 'the new number of shards', number(1, 1024))
    .requiredOption('--out <dir>', 'a new folder, which gets one folder for each shard');

  withSettings(define('seek <pipeline>', 'reset a pipeline’s positions, and keep its weights')).requiredOption(
    '--to <where>',
    'start, end, or a time',
  );

  withPipeline(
    define('backup [address...]', 'copy a checkpoint of each live shard into a folder'),
    live,
  ).requiredOption('--out <dir>', 'a new folder');
  withPipeline(define('restore <backup> [address...]', 'put live shards back to a backup'), live);

  const extensionCommands = allExtensions().flatMap(({ remoteCommands = [] }) => remoteCommands);
  for (const command of [...TRAINER_COMMANDS, ...extensionCommands]) addTrainerCommand(program, command);
  toTrainer(
    define('rollback <pipeline-or-url>', 'put all shards back to a kept checkpoint')
      .option('--to <time>', 'the newest checkpoint at or before this time; or 2h for two hours ago')
      .option('--skip', 'leave out the records that were learned since')
      .option('--replay', 'learn them again')
      .option('--list', 'print the checkpoints that are kept'),
  );

  define('schema', 'print the JSON Schema of pipeline files');

  for (const command of program.commands) {
    command.addOption(
      new Option('--log-level <level>', 'the least that is logged')
        .choices(LOG_LEVELS)
        .default('info')
        .env('FRESHET_LOG_LEVEL'),
    );
    command.addOption(
      new Option('--log-format <format>', 'of log lines')
        .choices(LOG_FORMATS)
        .default('text')
        .env('FRESHET_LOG_FORMAT'),
    );
  }
  return program;
}
