import { freePort } from './kafka/broker.mjs';

/** Loopback addresses that nothing listens on, for processes that must know each other's before they start. */
export async function freeAddresses(count) {
  const ports = new Set();
  while (ports.size < count) ports.add(await freePort());
  return [...ports].map((port) => `127.0.0.1:${port}`);
}
