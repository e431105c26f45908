import { readFileSync } from 'node:fs';
import { delimiter } from 'node:path';
import { startBroker, whyNoBroker } from './kafka/broker.mjs';
import { TOOLS } from './tools.mjs';

/** Puts .cache/tools on the path, and starts the shared broker unless KAFKA_BROKERS names one or no chosen test needs it. */
export default async function setup({ vitest }) {
  process.env.PATH = `${TOOLS}${delimiter}${process.env.PATH}`;
  const chosen = await vitest.globTestSpecifications(vitest.filenamePattern);
  const isNeeded = chosen.some(({ moduleId }) => readFileSync(moduleId, 'utf8').includes("'broker'"));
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
