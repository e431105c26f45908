import { Command, InvalidArgumentError, Option } from 'commander';
import { componentsOf } from '../../base/components.js';
import type { Log } from '../../base/log.js';
import { createLog, LOG_FORMATS, LOG_LEVELS } from '../../base/log-output.js';
import { packageVersion } from '../../base/package-files.js';
import { listWithOr } from '../../base/suggest.js';
import { allExtensions, type RemoteCommand } from '../../training/interfaces/extension.js';

/** A command's code loads only when it is called. */
const COMMANDS: Record<string, () => Promise<{ default(args: never, flags: never, log: Log): Promise<void> }>> = {
  run: () => import('./commands/run.js'),
  train: () => import('./commands/train.js'),
  predict: () => import('./commands/predict.js'),
  evaluate: () => import('./commands/evaluate.js'),
  serve: () => import('./commands/serve.js'),
  check: () => import('./commands/check.js'),
  features: () => import('./commands/features.js'),
  test: () => import('./commands/test.js'),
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
  { name: 'release', description: 'end a hold, a rebuild or settling, and serve the live model as it is' },
];

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

const numberBetween =
  (least: number, most: number, isWhole = true) =>
  (text: string): number => {
    const value = Number(text);
    if (text !== '' && value >= least && value <= most && (!isWhole || Number.isInteger(value))) return value;
    const kind = isWhole ? 'a whole number' : 'a number';
    throw new InvalidArgumentError(`Give ${kind} from ${least} to ${most}.`);
  };

const withSettings = (command: Command): Command =>
  command.option('--set <path=value>', 'override a pipeline setting (repeatable)', repeated);
const withPipeline = (command: Command, purpose: string): Command =>
  withSettings(command).option('--pipeline <file>', `a pipeline file, for ${purpose}`);
const MODULE_OPTION = ['--module <file>', 'the JavaScript module of a model of your own'] as const;
const MODEL_OPTION = [
  '--model <name>',
  'the model to use, if the shards hold several (default: the champion)',
] as const;
const REPORT_OPTION = ['--report <file>', 'write the evaluation as one HTML page'] as const;
const OUTCOMES_OPTION = [
  '--outcomes <file>',
  'outcomes that label the rows, in place of the pipeline’s (repeatable)',
  repeated,
] as const;
const FORMAT_HELP = 'auto (the default), csv, criteo, libsvm, libffm, vw, json, ratings, avro or protobuf';

/** Adds the options of a command that is sent to a running trainer. */
const withTrainerAccess = (command: Command): Command =>
  withSettings(command)
    .option('--token-file <file>', 'the bearer token (default: the pipeline file’s token, or FRESHET_TOKEN)')
    .option('--tls-ca <file>', 'trust this certificate authority')
    .option('--tls-cert <file>', 'present this client certificate')
    .option('--tls-key <file>', 'the private key of that certificate')
    .option('--json', 'print the answer as one line of JSON');

function addTrainerCommand(program: Command, { name, argument, description }: TrainerCommand): void {
  const command = program.command(name).description(description);
  if (argument) command.argument(`<${argument}>`);
  withTrainerAccess(command.argument('[pipeline-or-url]')).action(async () => {
    const { sendCommand } = await import('./command-client.js');
    const values = command.processedArgs;
    await sendCommand(name, values.at(-1), command.opts(), argument ? { [argument]: values[0] } : {});
  });
}

const withListenerSecurity = (command: Command, tokenHelp: string): Command =>
  command
    .option('--tls-cert <file>', 'serve TLS with this PEM certificate')
    .option('--tls-key <file>', 'the private key of that certificate')
    .option('--tls-ca <file>', 'require client certificates from this authority')
    .option('--token-file <file>', tokenHelp)
    .option('--insecure', 'listen beyond loopback with neither a token nor client certificates');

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

/** Declares every command and flag of the CLI. */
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

  const train = define(
    'train [data...]',
    'learn from files, folders, globs, standard input (-) or the files of --pipeline, and then exit',
  )
    .option('--format <format>', FORMAT_HELP)
    .option('--label <column>', 'the label, by name or by position from 1')
    .option('--only <columns>', 'the only columns to learn from, separated by commas')
    .option('--ignore <columns>', 'columns to leave out, separated by commas')
    .option('--categorical <columns>', "columns whose values are categories; '*' for all")
    .option('--numeric <columns>', "columns whose values are numbers; '*' for all")
    .option('--model <type>', `${listWithOr(componentsOf('model').map(({ name }) => name))}; the first is the default`)
    .option(...MODULE_OPTION)
    .option(
      '--loss <loss>',
      'logistic (the default), squared, poisson, tweedie, quantile, softmax, hinge or squaredHinge',
    )
    .option('--epochs <n>', 'passes over the data')
    .option('--seed <n>', 'the random seed')
    .option(...OUTCOMES_OPTION)
    .option(...REPORT_OPTION);
  withPipeline(withLearning(train), 'its settings, but not its topics, state, shards or outputs').option(
    '--into-pipeline',
    'learn into the state or the shards of that pipeline',
  );

  withPipeline(
    define('predict <model> <data...>', 'print a prediction for each row')
      .option('--format <format>', FORMAT_HELP)
      .option(...MODULE_OPTION),
    'its schema or module',
  );

  withPipeline(
    define('evaluate <model> <data...>', 'measure a model on labelled files, or on a decision log')
      .option(...OUTCOMES_OPTION)
      .option('--format <format>', FORMAT_HELP)
      .option('--label <column>', 'the label, if the files do not name it as the model does')
      .option(...MODULE_OPTION)
      .option(...REPORT_OPTION)
      .option('--json', 'print the figures as one line of JSON'),
    'its schema, its module, its label join and its evaluation section',
  );

  const serve = define('serve <pipeline-or-model>', 'answer predictions from live shards or from a model file')
    .option('--listen <host:port>', 'the address for HTTP (default: 127.0.0.1:9464)')
    .option(...MODULE_OPTION)
    .option('--grpc <host:port>', 'also serve gRPC here')
    .option('--admin <host:port>', 'serve metrics and probes on this separate address');
  withListenerSecurity(serve, 'require this bearer token');
  withPipeline(serve, 'the settings with which a model file is served');

  withSettings(
    define('check <pipeline>', 'validate a pipeline, reach its broker and shards, and show how it reads records'),
  );

  withSettings(define('features <pipeline> [data...]', 'print each record as JSON, with its computed columns'));

  withSettings(define('test <pipeline>', 'run the tests in a pipeline file, without reading its source'));

  define('inspect <model-or-state...>', 'summarise a model file or state folders')
    .option(...MODEL_OPTION)
    .option('--weights', 'print key, weight, count and name, one key a line')
    .option('--vectors', 'like --weights, and add each key’s factors or its weight for each class')
    .option('--top <n>', 'how many of the strongest features to list', numberBetween(1, 100_000), 20)
    .option('--json', 'print the summary as one line of JSON');

  const shard = define('shard', 'run one parameter-server shard')
    .requiredOption('--index <i>', 'which shard this is, from 0', numberBetween(0, 1023))
    .requiredOption('--of <n>', 'how many shards there are', numberBetween(1, 1024))
    .option('--listen <host:port>', 'the address for gRPC', '127.0.0.1:7001')
    .option('--module <file>', 'the JavaScript module of a model of your own, if it has an update rule')
    .option('--state <dir>', 'keep checkpoints here, and resume from them');
  withListenerSecurity(shard, 'require this token (or set FRESHET_SHARD_TOKEN)');

  const produce = define('produce [data...]', 'send files, or simulated clicks, to a topic')
    .option('--simulate', 'send simulated clicks')
    .option('--brokers <addresses>', 'the brokers (default: 127.0.0.1:9092)')
    .option('--topic <topic>', 'the topic, which is created if it is missing')
    .option('--partitions <n>', 'the number of partitions, if the topic is created', numberBetween(1, 10_000))
    .option('--out <file>', 'write to a file, or to - for standard output, instead of a topic')
    .option('--rate <n>', 'examples to send each second', numberBetween(0.001, 1e9, false))
    .option('--examples <n>', 'stop after this many examples', numberBetween(1, 1e15))
    .option('--per-record <n>', 'examples in each record, as lines', numberBetween(1, 2000), 1)
    .option('--key <column>', 'key each record by this column, and partition as Java does')
    .option('--gzip', 'compress record batches')
    .option('--format <format>', 'the format of the files; with --simulate, json (the default), csv or vw')
    .option('--fields <n>', 'the number of fields to simulate', numberBetween(2, 200))
    .option('--seed <n>', 'the simulator’s seed');
  withPipeline(produce, 'its brokers, topic and credentials');

  const live = 'its shards’ addresses, TLS and token';
  withPipeline(define('export [state-or-address...]', 'make a model file from state folders or live shards'), live)
    .option('--shards <addresses>', 'the addresses of live shards')
    .option(...MODEL_OPTION)
    .option('--live', 'write the live model even while it is rebuilding, held or settling, or its shards are uneven')
    .option('--factors', 'write the ids, biases and factors of a ratings model as CSV, from its file or its state')
    .requiredOption('--out <model>', 'the model file to write');

  define('reshard <state...>', 'convert state folders to another number of shards')
    .requiredOption('--shards <m>', 'the new number of shards', numberBetween(1, 1024))
    .requiredOption('--out <dir>', 'a new folder, which gets one folder for each shard');

  withSettings(define('seek <pipeline>', 'reset a pipeline’s positions, and keep its weights')).requiredOption(
    '--to <where>',
    'start, end, or a time',
  );

  withPipeline(
    define('backup [address...]', 'copy a checkpoint of each live shard into a folder'),
    live,
  ).requiredOption('--out <dir>', 'a new folder');
  withPipeline(define('restore <backup> [address...]', 'restore live shards from a backup'), live);

  const extensionCommands = allExtensions().flatMap(({ remoteCommands = [] }) => remoteCommands);
  for (const command of [...TRAINER_COMMANDS, ...extensionCommands]) addTrainerCommand(program, command);
  withTrainerAccess(
    define('rollback <pipeline-or-url>', 'roll all shards back to an earlier checkpoint')
      .option('--to <time>', 'the newest checkpoint at or before this time; or 2h for two hours ago')
      .option('--skip', 'skip the records that were learned after that checkpoint')
      .option('--replay', 'learn the records after that checkpoint again')
      .option('--list', 'print the checkpoints that are kept'),
  );

  define('schema', 'print the JSON Schema of pipeline files');

  for (const command of program.commands) {
    command.addOption(
      new Option('--log-level <level>', 'the lowest level to log')
        .choices(LOG_LEVELS)
        .default('info')
        .env('FRESHET_LOG_LEVEL'),
    );
    command.addOption(
      new Option('--log-format <format>', 'the format of log lines')
        .choices(LOG_FORMATS)
        .default('text')
        .env('FRESHET_LOG_FORMAT'),
    );
  }
  return program;
}
