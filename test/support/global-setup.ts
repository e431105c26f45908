import { startBroker, whyNoBroker } from './kafka/broker.mjs';

/** Starts the broker that the tests share, unless KAFKA_BROKERS names one or no chosen test needs it. */
export default async function setup(project) {
  const filters = project.vitest.filenamePattern ?? [];
  const isNeeded = filters.length === 0 || filters.some((filter) => /kafka/.test(filter) || /^test\/?$/.test(filter));
  if (process.env.KAFKA_BROKERS || !isNeeded) return;
  const problem = whyNoBroker();
  if (problem) {
    console.warn(`\n${'!'.repeat(100)}\n  THE BROKER TESTS ARE SKIPPED: ${problem}.\n${'!'.repeat(100)}\n`);
    return;
  }
  const broker = await startBroker();
  process.env.KAFKA_BROKERS = broker.address;
  return () => broker.close();
}
