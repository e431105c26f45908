import { failure, usageError } from '../../../base/errors.js';
import type { Log } from '../../../base/log.js';
import type { Flags } from '../../../base/process.js';
import { loadConfig } from '../../settings/load.js';
import { runTests } from '../features/test-cases.js';
import { indented, printReport } from '../output.js';

export default async function test([pipeline]: [string], flags: Flags, log: Log): Promise<void> {
  const config = await loadConfig(pipeline, flags);
  if (!config.tests?.length) throw usageError(`${pipeline} has no tests. Add some; see docs/expressions.md.`);
  const results = await runTests(config.tests, config, log);
  for (const { name, failures } of results)
    await printReport(`${failures.length > 0 ? 'FAIL' : 'ok  '} ${name}`, indented(failures));
  const failed = results.filter(({ failures }) => failures.length > 0).length;
  if (failed > 0) throw failure(`${failed} of ${results.length} tests failed.`);
  await printReport(`${results.length} of ${results.length} tests passed`);
}
