import type { PluginMessage } from '../../parameter-server/rpc/generated/shard.js';
import { Solve, Solved } from './generated/darlin.js';

/*
 * Carries the messages of darlin.proto in a shard's PluginMessage. The keys and vectors of a block travel beside the
 * encoded body, where the wire filters can reach them and encoding does not copy them.
 */

const NOTHING = new Uint8Array(0);
const EMPTY_REPLY = Solved.decode(NOTHING);

function requestMessage(
  body: Solve,
  keys: Uint8Array = NOTHING,
  vectors: PluginMessage['vectors'] = [],
): PluginMessage {
  return { component: 'darlin', body: Solve.encode(body).finish(), keys, vectors };
}

export function encodeRequest(request: Solve): PluginMessage {
  const { count, step } = request;
  if (step) {
    const body = { ...request, step: { ...step, keys: NOTHING, gradients: NOTHING, curvatures: NOTHING } };
    return requestMessage(body, step.keys, [
      { kind: 'SIGNED', data: step.gradients },
      { kind: 'MAGNITUDE', data: step.curvatures },
    ]);
  }
  if (count) {
    const body = { ...request, count: { ...count, keys: NOTHING, counts: NOTHING } };
    return requestMessage(body, count.keys, [{ kind: 'EXACT', data: count.counts }]);
  }
  return requestMessage(request);
}

export function decodeRequest({ body, keys, vectors }: PluginMessage): Solve {
  const request = Solve.decode(body);
  const { count, step } = request;
  if (step) {
    step.keys = keys;
    step.gradients = vectors[0]?.data ?? NOTHING;
    step.curvatures = vectors[1]?.data ?? NOTHING;
  } else if (count) {
    count.keys = keys;
    count.counts = vectors[0]?.data ?? NOTHING;
  }
  return request;
}

export function encodeReply({ weights, ...rest }: Partial<Solved>): PluginMessage {
  const body = Solved.encode({ ...EMPTY_REPLY, ...rest }).finish();
  return { component: '', body, keys: NOTHING, vectors: weights ? [{ kind: 'EXACT', data: weights }] : [] };
}

export function decodeReply({ body, vectors }: PluginMessage): Solved {
  const reply = Solved.decode(body);
  reply.weights = vectors[0]?.data ?? NOTHING;
  return reply;
}
