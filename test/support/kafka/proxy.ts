// A TCP proxy in front of a broker, for stalls, outages and damage in transit.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';
import { freePort } from './broker.mjs';

/**
 * Listens on loopback, and passes whole answers on from the broker at `target`. Wherever an answer names the broker's
 * address, it names the proxy's instead, so a client that starts here stays here. `alter` may change each answer in place.
 */
export async function startProxy(target) {
  const [host, port] = target.split(':');
  const sockets = new Set();
  const proxy = {
    address: '',
    alter: (_answer) => {},
    /** Holds every byte from now until `release`, as a stalled broker would. */
    hold() {
      isHeld = true;
      for (const socket of sockets) socket.pause();
    },
    release() {
      isHeld = false;
      for (const socket of sockets) socket.resume();
    },
    /** Ends every connection, and refuses new ones until `reopen`. */
    cut() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
    reopen: () => once(server.listen(ownPort, '127.0.0.1'), 'listening'),
  };
  let isHeld = false;

  /** The protocol writes a broker's address as its host and then its port in four bytes. */
  const addressBytes = (number) => Buffer.concat([Buffer.from(host), Buffer.of(0, 0, number >> 8, number & 255)]);

  const server = createServer((client) => {
    const broker = connect(Number(port), host);
    let pending = Buffer.alloc(0);
    client.on('data', (bytes) => broker.write(bytes));
    broker.on('data', (bytes) => {
      pending = Buffer.concat([pending, bytes]);
      while (pending.length >= 4 && pending.length >= 4 + pending.readUInt32BE(0)) {
        const answer = pending.subarray(0, 4 + pending.readUInt32BE(0));
        pending = pending.subarray(answer.length);
        const at = answer.indexOf(addressBytes(Number(port)));
        if (at >= 0) addressBytes(ownPort).copy(answer, at);
        proxy.alter(answer);
        client.write(answer);
      }
    });
    for (const socket of [client, broker]) {
      sockets.add(socket);
      if (isHeld) socket.pause();
      socket.on('error', () => {});
      socket.on('close', () => {
        sockets.delete(socket);
        client.destroy();
        broker.destroy();
      });
    }
  });
  const ownPort = await freePort();
  await proxy.reopen();
  proxy.address = `127.0.0.1:${ownPort}`;
  onTestFinished(() => proxy.cut());
  return proxy;
}
