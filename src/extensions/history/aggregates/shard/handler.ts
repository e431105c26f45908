import type { PluginContext, PluginHandler } from '../../../../parameter-server/plugin.js';
import { Refused } from '../../../../parameter-server/refusal.js';
import type { PluginMessage } from '../../../../parameter-server/rpc/generated/shard.js';
import { AggregatesRequest } from './generated/aggregates.js';
import type { AggregatesSection } from './section.js';
import { TrainerTimes } from './trainer-times.js';
import { decodeEvents, encodeReply, encodeValues } from './wire.js';

/** Answers the requests of aggregates.proto. */
export class AggregatesHandler implements PluginHandler<AggregatesSection> {
  private readonly trainerTimes = new TrainerTimes();

  handle(message: PluginMessage, context: PluginContext<AggregatesSection>): PluginMessage {
    const { observe, read, retain, pace, statistics } = AggregatesRequest.decode(message.body);
    if (pace) return encodeReply({ othersTime: this.trainerTimes.report(pace.trainer, pace.time) });
    const { state } = context.requireState().section;
    if (read) return encodeValues(state.read(decodeEvents(read, message, false)));
    if (observe) {
      const values = state.observe(decodeEvents(observe, message, true), context.memoryLimit());
      context.markDirty();
      return encodeValues(values);
    }
    if (retain) {
      if (state.retain(retain.ids)) context.markDirty();
      return encodeReply({});
    }
    if (statistics) return encodeReply({ statistics: state.statistics() });
    throw new Refused('INVALID', 'unknown request about history features; upgrade the shard');
  }
}
