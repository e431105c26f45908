import { randomUUID } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { quote } from '../../../base/errors.js';
import type { Problem } from '../../../base/health.js';
import type { Log } from '../../../base/log.js';
import type { DefineMetric } from '../../../base/metrics.js';
import { rateLimited } from '../../../base/rate-limited.js';
import type { Choice, Chooser, RankedCandidates } from '../../../serving/chooser.js';
import type { Query } from '../../../serving/instances.js';
import type { ModelSource } from '../../../serving/predictor.js';
import type { ServerConfig } from '../../../serving/settings.js';
import type { PipelineConfig } from '../../../training/settings/pipeline.js';
import { decisionSettingsOf, type ExploreConfig } from '../config.js';
import { entryOf } from '../log/entry.js';
import { LogFile } from '../log/file.js';
import { LogWriter } from '../log/writer.js';
import { hashOfId, RecentIds } from '../retries/recent-ids.js';
import { ColdStart, checkUnscored } from './cold-start.js';
import { chancesOf, draw } from './exploration.js';

/** A server remembers at least this many logged decisions, and at most twice as many. */
const REMEMBERED_DECISIONS = 100_000;

interface Drawn {
  choice: number;
  probability: number;
}

interface LoggedDecision extends Drawn {
  /** Tells a retry from another request that has the same id. */
  candidatesChecksum: number;
}

/** A retry may have a newer context, such as the time, so only the candidates count. */
const checksumOf = ({ records }: Query): number => records.reduce((sum, record) => crc32(record, sum), records.length);

/** Makes the choices of one server, and logs each of them once. */
class Decider implements Chooser {
  private readonly counts = { best: 0, explored: 0, cold: 0, repeated: 0 };
  private readonly logged = new RecentIds<LoggedDecision>(REMEMBERED_DECISIONS);
  private readonly warn: (line: string) => void;

  constructor(
    readonly name: string,
    private readonly explore: ExploreConfig | undefined,
    private readonly coldStart: ColdStart,
    private readonly writer: LogWriter | undefined,
    log: Log,
  ) {
    this.warn = rateLimited((line) => log.warn(line));
  }

  get wantsUncertainties(): boolean {
    return this.explore?.type === 'squarecb';
  }

  isColdStart(models: ModelSource): boolean {
    return this.coldStart.isUnderWay(models);
  }

  choose(query: Query, ranked: RankedCandidates | undefined): Choice {
    if (ranked) this.coldStart.end();
    else checkUnscored(query);
    const id = query.id ?? randomUUID();
    const ranking = ranked?.ranking ?? [...query.records.keys()];
    // Readers trim and normalise a key, so the id is logged as they will see it in an outcome.
    const { choice, probability } = this.decide(id.trim().normalize('NFC'), query, ranked, ranking);
    return { id, probability, ranking: [choice, ...ranking.filter((candidate) => candidate !== choice)] };
  }

  private decide(id: string, query: Query, ranked: RankedCandidates | undefined, ranking: number[]): Drawn {
    const chances = ranked ? chancesOf(this.explore, ranked) : ranking.map(() => 1 / ranking.length);
    const model = ranked?.predictor.name ?? this.name;
    const choice = draw(chances, ranking, model, id);
    const drawn = { choice, probability: chances[choice] };
    if (this.writer) {
      const key = hashOfId(id);
      const candidatesChecksum = checksumOf(query);
      const earlier = this.logged.get(key);
      if (earlier) {
        this.counts.repeated++;
        // The model may have changed since, and the caller must get the choice that is in the log.
        if (earlier.candidatesChecksum === candidatesChecksum) return earlier;
        this.warn(
          `The id ${quote(id)} came again with other candidates, and is not logged. Give each decision its own.`,
        );
        return drawn;
      }
      const isQueued = this.writer.append({ id, text: entryOf({ id, model, query, ranked, chances, choice }) });
      if (isQueued) this.logged.set(key, { ...drawn, candidatesChecksum });
    }
    if (!ranked) this.counts.cold++;
    else this.counts[ranked.predictions[choice] === ranked.predictions[ranking[0]] ? 'best' : 'explored']++;
    return drawn;
  }

  problems(): Problem[] {
    return this.writer?.problems() ?? [];
  }

  defineMetrics(define: DefineMetric): void {
    define('decisions_total', 'Choices among candidates, by how they were made', ['kind'], () =>
      Object.entries(this.counts).map(([kind, count]) => [{ kind }, count]),
    );
    this.writer?.defineMetrics(define);
  }

  async close(): Promise<void> {
    await this.writer?.close();
  }
}

async function openWriter(config: ServerConfig, log: Log): Promise<LogWriter | undefined> {
  const { log: settings } = decisionSettingsOf(config);
  if (!settings) return undefined;
  if (settings.file) return new LogWriter(await LogFile.open(settings.file), log);
  const { logTopicOf } = await import('../log/topic.js');
  return new LogWriter(logTopicOf(config, log), log);
}

export async function openDecider(config: ServerConfig, log: Log): Promise<Chooser> {
  const hasSeed = (config as PipelineConfig).model.from !== undefined;
  const { explore } = decisionSettingsOf(config);
  return new Decider(config.name, explore, new ColdStart(hasSeed), await openWriter(config, log), log);
}
