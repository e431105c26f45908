import joinGroupVersion4 from 'kafkajs/src/protocol/requests/joinGroup/v4/request.js';
import type { KafkaExchange } from './exchange.js';
import { exchangeOf } from './exchange.js';

export interface JoinGroupResponse {
  errorCode: number;
  generationId: number;
  leaderId: string;
  memberId: string;
  /** Only the group's leader receives the members. */
  members: { memberId: string }[];
}

/** kafkajs hides the id that a new member receives. A member that is then refused needs that id to leave the group. */
export function joinGroupRequest(
  groupId: string,
  memberId: string,
  timeout: number,
  groupProtocols: { name: string; metadata: Buffer }[],
): KafkaExchange<JoinGroupResponse> {
  const request = joinGroupVersion4({
    groupId,
    memberId,
    sessionTimeout: timeout,
    rebalanceTimeout: timeout,
    protocolType: 'consumer',
    groupProtocols,
  });
  const exchange = exchangeOf(request, (decoder) => {
    decoder.offset += 4; // The throttle time.
    const errorCode = decoder.readInt16();
    const generationId = decoder.readInt32();
    decoder.readString(); // The protocol that was chosen.
    const leaderId = decoder.readString();
    const ownId = decoder.readString();
    const members = decoder.readArray(() => ({ memberId: decoder.readString(), metadata: decoder.readBytes() }));
    return { errorCode, generationId, leaderId, memberId: ownId, members };
  });
  return { ...exchange, requestTimeout: 2 * timeout };
}
