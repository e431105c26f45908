// `npm run kafka [-- PORT]`: a throwaway broker for trying things out.
import { startBroker, whyNoBroker } from './broker.mjs';

const problem = whyNoBroker();
if (problem) {
  console.error(`Cannot start Kafka: ${problem}.`);
  process.exit(1);
}
console.error('Starting Kafka. The first start also fetches its jars.');
const broker = await startBroker({ port: Number(process.argv[2] ?? 9092) });
console.log(`Kafka is listening on ${broker.address}. Ctrl-C stops it and removes its data.`);
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => broker.close().then(() => process.exit(0)));
