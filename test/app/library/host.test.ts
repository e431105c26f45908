// The library inside another program, which it must leave as it found it.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { freshet, ROOT } from '../../support/cli.js';
import { snippet } from '../../support/docs.js';

const host = (program) =>
  freshet(['--input-type=module', '--eval', `process.execArgv = [];\n${program}`], {
    program: process.execPath,
    cwd: ROOT,
    env: { GRPC_VERBOSITY: undefined },
  });

async function takenAddress() {
  const server = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => server.close());
  await once(server, 'listening');
  return `127.0.0.1:${server.address().port}`;
}

test('the documented subscriber does not end a host that catches the failure of its run', async () => {
  const program = snippet('library.md', 'Running a pipeline', 'js')
    .replace(/yield \{.*\};/, "throw new Error('the cursor was closed');")
    .replace(
      /console\.log\(await pipeline\.run.*/,
      'await pipeline.run().catch((error) => console.log(error.message));',
    );
  const { code, stdout, stderr } = await host(`${program}
    await new Promise((resolve) => setTimeout(resolve, 50));
    console.log('still here');
    const { map } = await import('rxjs');
    const other = await createPipeline({ input: { label: 'click' } }, { source: [{ click: 1, ad: 'a' }] });
    other.events.pipe(map(() => { throw new Error('a fault of the host'); })).subscribe(() => {});
    await other.run();`);
  expect(stdout, stderr).toMatch(/the cursor was closed.*\nstill here/);
  expect([code, stderr]).toEqual([1, expect.stringContaining('a fault of the host')]);
});

test('a host still receives the logs of grpc-js after a pipeline has served gRPC, and the command line stays tidy', async () => {
  const taken = await takenAddress();
  const { stdout, stderr } = await host(`
    import grpc from '@grpc/grpc-js';
    import { createPipeline } from 'freshet';
    grpc.setLogger({ error: (line) => console.log('heard', line) });
    const settings = { input: { label: 'click' }, http: { listen: '127.0.0.1:0' }, grpc: { listen: '127.0.0.1:0' } };
    const pipeline = await createPipeline(settings, { source: [{ click: 1, ad: 'a' }] });
    pipeline.events.subscribe((event) => event.grpc && console.log('served'));
    await pipeline.run();
    new grpc.Server().bindAsync('${taken}', grpc.ServerCredentials.createInsecure(), () => {});`);
  expect(stdout, stderr).toMatch(/served\nheard No address added/);
  const shard = await freshet(['shard', '--index', 0, '--of', 1, '--listen', taken], {
    env: { GRPC_VERBOSITY: undefined },
  });
  expect(shard.stderr).toMatch(/^freshet: Cannot listen on [^\n]*\n$/);
});
