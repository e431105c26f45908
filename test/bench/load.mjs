// Load that keeps its schedule whatever the server does, so that a stall counts against every request that it delays.
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

const MAX_CONNECTIONS = 256;

/** Calls `ask(n)` at an even rate. Each time runs from when the call was due, in milliseconds. */
export async function atRate(perSecond, seconds, ask) {
  const times = [];
  const calls = [];
  let failures = 0;
  const start = performance.now();
  for (let n = 0; n < perSecond * seconds; n++) {
    const due = start + (1000 * n) / perSecond;
    while (performance.now() < due) await sleep(Math.max(1, due - performance.now()));
    calls.push(
      ask(n).then(
        () => times.push(performance.now() - due),
        () => failures++,
      ),
    );
  }
  await Promise.all(calls);
  return { times, failures };
}

/** Posts over kept connections. It is a bare client because Node's own would take a good part of one of the two cores. */
export function poster(url) {
  const { hostname, port, pathname } = new URL(url);
  const all = [];
  const idle = [];
  const waiting = [];
  const forget = (socket) => {
    for (const list of [all, idle]) if (list.includes(socket)) list.splice(list.indexOf(socket), 1);
  };
  const take = () => {
    if (idle.length > 0) return idle.pop();
    if (all.length === MAX_CONNECTIONS) return new Promise((resolve) => waiting.push(resolve));
    const socket = connect({ host: hostname, port, noDelay: true }).setEncoding('latin1');
    // The server ends a connection that has been idle for long.
    socket.on('error', () => {}).once('end', () => forget(socket));
    all.push(socket);
    return socket;
  };
  async function post(body) {
    const socket = await take();
    socket.write(`POST ${pathname} HTTP/1.1\r\nHost: ${hostname}\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
    return new Promise((resolve, reject) => {
      let text = '';
      socket.once('close', reject);
      socket.on('data', function receive(chunk) {
        text += chunk;
        const bodyAt = text.indexOf('\r\n\r\n') + 4;
        if (bodyAt < 4 || text.length < bodyAt + Number(/content-length: (\d+)/i.exec(text)[1])) return;
        socket.off('data', receive).off('close', reject);
        if (waiting.length > 0) waiting.shift()(socket);
        else idle.push(socket);
        if (text.startsWith('HTTP/1.1 200')) resolve(JSON.parse(text.slice(bodyAt)));
        else reject(new Error(text));
      });
    });
  }
  return { post, close: () => all.map((socket) => socket.destroy()) };
}
