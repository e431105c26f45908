import { start } from './cli.js';

/** Starts Prometheus with these flags. It gives a function that evaluates a query, and resolves with its series. */
export function startPrometheus(args) {
  const address = args.find((arg) => arg.startsWith('--web.listen-address=')).split('=')[1];
  const running = start(args, { program: 'prometheus' });
  return async (query) => {
    if (running.code !== undefined) throw new Error(`Prometheus has ended:\n${running.stderr}`);
    const answer = await (await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`)).json();
    if (answer.error) throw new Error(`${query}: ${answer.error}`);
    return answer.data.result.map(({ metric, value }) => ({ labels: metric, value: Number(value[1]) }));
  };
}
