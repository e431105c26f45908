import { messageOf } from '../../../base/errors.js';
import type { Problem } from '../../../base/health.js';
import type { DefineMetric } from '../../../base/metrics.js';
import { rateLimited } from '../../../base/rate-limited.js';
import { sleep } from '../../../base/waiting.js';
import type { Model, SectionFrames } from '../../../learning/model.js';
import type { RequestWatch, ScoredRequest } from '../../../serving/request-watches.js';
import type { ServingContext } from '../../../serving/serving-extension.js';
import type { PanelCard } from '../../../training/monitoring/panel.js';
import type { PipelineView } from '../../../training/monitoring/view.js';
import { profiledColumns } from '../profile/columns.js';
import { PROFILE_SECTION, TrainingProfile } from '../profile/training-profile.js';
import { dataStatus, defineDataMetrics } from './outputs.js';
import { dataCard } from './panel.js';
import { problemOf } from './problem.js';
import { buildReport, type DataReport } from './report.js';
import { RequestSampler } from './request-sampler.js';

declare module '../../../training/monitoring/view.js' {
  interface ExtensionView {
    /** Returns the model as the trainer has learned it, which under a hold is not the one that is served. */
    learnedModel?(): Pick<Model, 'spec' | 'sections'> | undefined;
  }
}

/** The report is made at most this often, and less often for a model with many columns. */
const REPORT_EVERY_MS = 1000;
const MS_PER_COLUMN = 80;
const REWORD_EVERY_MS = 10_000;
/** The profile is at the end of a model file, which may be large. So a load is followed by a rest many times as long. */
const LOAD_REST = { factor: 20, mostMs: 60_000 };

const NO_REPORT: DataReport = { sampled: { requests: 0 }, isTrainerBehind: false, columns: [], unknownFields: [] };

async function firstFrameOf(frames: SectionFrames | undefined): Promise<Buffer | undefined> {
  for await (const frame of frames ?? []) return Buffer.from(frame);
  return undefined;
}

/** Keeps one report on the columns, from which the problem, the metrics, the status and the page are all made. */
export class DataMonitor implements RequestWatch {
  private report = NO_REPORT;
  private problem: Problem | undefined;
  private latestProblem: Problem | undefined;
  private shownAt = 0;
  private loaded: { frames?: SectionFrames; frame?: Buffer; profile?: TrainingProfile } = {};
  private nextLoadAt = 0;
  /** What the report was made from, so that an idle process does not make it again. */
  private reported: { profile?: TrainingProfile; version?: number } = {};
  /** The columns that differ, and why. */
  private findings = '';
  private readonly warn = rateLimited((line) => this.server.serving.log.warn(line));
  private readonly sampler = new RequestSampler(
    () => this.loaded.profile,
    (error) => this.warn(`Data health has left out a request: ${messageOf(error)}`),
  );
  private readonly closing = new AbortController();

  constructor(private readonly server: ServingContext) {
    void this.keepReporting();
  }

  wantsRequest(): boolean {
    return this.sampler.hasAllowance();
  }

  observe(request: ScoredRequest): void {
    this.sampler.observe(request);
  }

  problems(): Problem[] {
    if (performance.now() - this.shownAt >= REWORD_EVERY_MS) this.showLatestProblem();
    return this.problem ? [this.problem] : [];
  }

  defineMetrics(define: DefineMetric, showsValues: boolean): void {
    defineDataMetrics(() => this.report, define, showsValues);
  }

  status(showsValues: boolean): object {
    return { dataHealth: dataStatus(this.report, showsValues) };
  }

  card(): PanelCard | undefined {
    return dataCard(this.report);
  }

  close(): void {
    this.closing.abort();
  }

  private model(): Pick<Model, 'spec' | 'sections'> | undefined {
    const { trainer, serving } = this.server;
    const extensions = (trainer as PipelineView | undefined)?.extensions ?? [];
    return extensions.flatMap((extension) => extension.learnedModel?.() ?? [])[0] ?? serving.service.current();
  }

  private async keepReporting(): Promise<void> {
    const { signal } = this.closing;
    while (!signal.aborted) {
      const rest = await this.refresh().catch((error: unknown) => {
        this.warn(`Data health could not compare the columns: ${messageOf(error)}`);
        return 0;
      });
      await sleep(Math.max(REPORT_EVERY_MS, rest), signal);
    }
  }

  /** Returns how long to rest. */
  private async refresh(): Promise<number> {
    const model = this.model();
    if (!model) return 0;
    await this.load(model.sections?.[PROFILE_SECTION]);
    await this.sampler.settle();
    const { profile } = this.loaded;
    const { version } = this.sampler;
    if (profile === this.reported.profile && version === this.reported.version) return 0;
    this.reported = { profile, version };
    const columns = profiledColumns(model.spec);
    this.adopt(await buildReport(columns, profile, this.sampler));
    return MS_PER_COLUMN * columns.length;
  }

  private async load(frames: SectionFrames | undefined): Promise<void> {
    const startedAt = performance.now();
    if (frames === this.loaded.frames || startedAt < this.nextLoadAt) return;
    try {
      const frame = await firstFrameOf(frames);
      const isSame = frame && this.loaded.frame?.equals(frame);
      this.loaded = { frames, frame, profile: isSame ? this.loaded.profile : frame && TrainingProfile.decode(frame) };
    } catch {
      // A missing shard or an unreadable file is reported as a problem of its own. The last profile serves meanwhile.
    }
    this.nextLoadAt = startedAt + Math.min(LOAD_REST.mostMs, LOAD_REST.factor * (performance.now() - startedAt));
  }

  /** The cause is reworded only at an interval while the same columns differ, so that a notice can be read. */
  private adopt(report: DataReport): void {
    const differing = report.columns.filter(({ difference }) => difference);
    const findings = String(differing.map(({ column, difference }) => [column.key, difference?.reason]));
    const isSame = findings === this.findings;
    this.report = report;
    this.findings = findings;
    this.latestProblem = problemOf(report);
    if (isSame) return;
    this.showLatestProblem();
    if (this.problem) this.warn(`Requests differ from training. ${this.problem.cause}`);
    else this.server.serving.log.info('Requests are no longer reported to differ from training');
  }

  private showLatestProblem(): void {
    this.problem = this.latestProblem;
    this.shownAt = performance.now();
  }
}
