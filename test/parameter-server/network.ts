// Faulty networks on loopback, between a shard and its callers.
import { once } from 'node:events';
import { renameSync } from 'node:fs';
import { connect as connectHttp2, createServer as createHttp2Server } from 'node:http2';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { splitAddress } from '../../src/base/address.js';
import { start } from '../support/cli.js';

const ignore = () => {};

async function listen(server, address) {
  const sockets = new Set();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.on('error', ignore).on('close', () => sockets.delete(socket));
  });
  await once(server.listen(splitAddress(address)), 'listening');
  const close = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(close);
  return { address: `${server.address().address}:${server.address().port}`, sockets, close };
}

/** Forwards TCP to `target`, each way at `bytesPerSecond` at most. */
export async function tcpProxy(target, { address = '127.0.0.1:0', bytesPerSecond = Infinity } = {}) {
  const flows = [];
  const targets = new Set();
  let swallowsNew = false;
  let isHeld = false;
  async function forward(from, to, direction) {
    const flow = { direction, isCut: swallowsNew };
    flows.push(flow);
    try {
      await pass(from, to, flow);
    } finally {
      if (!flow.isCut) to.end();
    }
  }
  async function pass(from, to, flow) {
    for await (const bytes of from) {
      while (isHeld) await sleep(20);
      const step = Math.min(bytes.length, Math.ceil(bytesPerSecond / 10));
      for (let at = 0; at < bytes.length && !flow.isCut; at += step) {
        const part = bytes.subarray(at, at + step);
        to.write(part);
        if (bytesPerSecond < Infinity) await sleep((1000 * part.length) / bytesPerSecond);
      }
    }
  }
  const server = createServer({ noDelay: true }, (caller) => {
    const shard = connect({ ...splitAddress(target), noDelay: true }).on('error', ignore);
    targets.add(shard.on('close', () => targets.delete(shard)));
    forward(caller, shard, 'up').catch(ignore);
    forward(shard, caller, 'down').catch(ignore);
  });
  const listener = await listen(server, address);
  return {
    ...listener,
    /** Holds every byte from now until `release`. */
    hold() {
      isHeld = true;
    },
    release() {
      isHeld = false;
    },
    throttle(limit) {
      bytesPerSecond = limit;
    },
    /** Closes the open connections at both ends. */
    reset() {
      for (const socket of [...listener.sockets, ...targets]) socket.destroy();
    },
    /** The connections that are open stay so, and never pass a byte in these directions again. */
    cut(directions = ['up', 'down']) {
      for (const flow of flows) flow.isCut ||= directions.includes(flow.direction);
    },
    /** While it is set, new connections are accepted and cut at once. */
    swallowNew(isOn) {
      swallowsNew = isOn;
    },
  };
}

/** Forwards gRPC's streams, and answers HTTP/2's pings itself, as a service mesh does. */
export async function meshProxy(target) {
  const upstream = connectHttp2(`http://${target}`).on('error', ignore);
  onTestFinished(() => upstream.destroy());
  const pairs = [];
  const server = createHttp2Server().on('stream', (incoming, headers) => {
    const outgoing = upstream.request(headers).on('error', ignore);
    let trailers = {};
    outgoing.on('trailers', (given) => {
      trailers = given;
    });
    outgoing.on('response', (response) => {
      if (incoming.destroyed) return;
      incoming.respond(response, { waitForTrailers: true });
      outgoing.pipe(incoming);
    });
    incoming.on('error', ignore).on('wantTrailers', () => incoming.sendTrailers(trailers));
    incoming.pipe(outgoing);
    pairs.push({ incoming, outgoing });
  });
  return {
    ...(await listen(server, '127.0.0.1:0')),
    /** The streams that are open stay so, and pass nothing more. */
    cut() {
      for (const { incoming, outgoing } of pairs) {
        incoming.unpipe(outgoing).resume();
        outgoing.unpipe(incoming).resume();
      }
    },
  };
}

/** Makes connecting to an address hang: a listener there never accepts, and the system drops what its queue has no room for. */
export async function blackHole(address) {
  const program = `require('node:net').createServer().listen(${JSON.stringify({ ...splitAddress(address), backlog: 1 })}, () => {
    require('node:fs').writeSync(2, 'listening');
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  });`;
  await start(['--eval', program], { program: process.execPath }).logged(/listening/);
  const fillers = [0, 1, 2].map(() => connect(splitAddress(address)).on('error', ignore));
  onTestFinished(() => {
    for (const socket of fillers) socket.destroy();
  });
}

/** A name service for one process. With `env`, it gets whatever address was last given to `pointAt`, for any name. */
export function nameService(folder) {
  const program = `require('node:dns').promises.lookup = async () =>
    [{ address: require('node:fs').readFileSync(${JSON.stringify(folder('address'))}, 'utf8'), family: 4 }];`;
  return {
    env: { NODE_OPTIONS: `--require ${folder('names.cjs', program)}` },
    pointAt: (host) => renameSync(folder('address.new', host), folder('address')),
  };
}
