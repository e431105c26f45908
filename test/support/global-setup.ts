import { readFileSync } from 'node:fs';
import { delimiter } from 'node:path';
import { startBroker, whyNoBroker } from './kafka/broker.mjs';
import { TOOLS } from './tools.mjs';

/** Puts .cache/tools on the path, and starts the shared broker unless KAFKA_BROKERS names one or no chosen test needs it. */
export default async function setup(project) {
  process.env.PATH = `${TOOLS}${delimiter}${process.env.PATH}`;
  const { testFiles } = await project.globTestFiles(project.vitest.filenamePattern);
  const isNeeded = testFiles.some((file) => readFileSync(file, 'utf8').includes("'broker'"));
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
