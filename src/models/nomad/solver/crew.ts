import { RatingPartitioner } from './dealer.js';
import { rowWords, Token, tokenWords } from './layout.js';
import type { RatingStore } from './ledger.js';
import type { Holding, Message, Report, Task } from './messages.js';
import type { RatingLog } from './rating-log.js';
import type { Site } from './site.js';

/** The workers of every process, as the lead commands them. It takes one call at a time. */
export class Crew {
  readonly dealer: RatingPartitioner;
  /** Tokens that each worker has had. */
  readonly visits: number[];
  updates = 0;
  /** Over all the kept ratings, as far as the workers have reported. */
  passes: number;
  isRunning = false;
  private readonly noises: number[];
  private holdings: Holding[] = [];
  private answers = 0;

  constructor(
    readonly site: Site,
    private readonly ledger: RatingStore,
    private readonly task: Task,
    private readonly onReport: (report: Report) => void,
  ) {
    this.dealer = new RatingPartitioner(site, ledger, task);
    this.visits = site.homes.map(() => 0);
    this.noises = site.homes.map(() => task.noise);
    this.passes = ledger.passes;
    site.hear = (message) => this.hear(message);
  }

  /** Gives every worker its users, ratings and first tokens. */
  async start(test?: RatingLog): Promise<void> {
    await this.site.broadcast({ kind: 'start', task: this.task });
    await this.dealer.dealAll(test);
    // No token may reach a process that is not ready.
    await this.ask({ kind: 'ping' });
  }

  async run(): Promise<void> {
    if (this.isRunning) return;
    this.isRunning = true;
    await this.site.broadcast({ kind: 'run' });
  }

  async halt(wantsHoldings = false): Promise<void> {
    this.isRunning = false;
    await this.ask({ kind: 'halt', wantsHoldings });
  }

  /** Halts, and copies every row into the ledger. */
  async gather(): Promise<Holding[]> {
    const { ledger, dealer } = this;
    const width = rowWords(this.task.rank);
    const tokenWidth = tokenWords(this.task.rank);
    await this.halt(true);
    const holdings = this.holdings.splice(0);
    const copies = new Int32Array(dealer.tokens);
    for (const { tokens } of holdings)
      for (let at = 0; at < tokens.length; at += tokenWidth) copies[tokens[at + Token.item]]++;
    const amiss = copies.findIndex((count) => count !== 1);
    if (amiss >= 0) throw new Error(`Token ${amiss} was found ${copies[amiss]} times`);
    for (const { tokens, users, rows } of holdings) {
      const floats = new Float32Array(tokens.buffer, tokens.byteOffset, tokens.length);
      for (let at = 0; at < tokens.length; at += tokenWidth) {
        const item = tokens[at + Token.item];
        if (item < ledger.items.size) ledger.items.row(item).set(floats.subarray(at + Token.row, at + tokenWidth));
      }
      for (const [at, user] of users.entries()) ledger.users.row(user).set(rows.subarray(at * width, (at + 1) * width));
    }
    ledger.passes = this.passes;
    ledger.noise = this.noises.reduce((sum, noise) => sum + noise) / this.noises.length;
    dealer.owners.recount(ledger.users.counts);
    return holdings;
  }

  private async ask(message: Message): Promise<void> {
    const processes = new Set(this.site.homes).size;
    this.answers = 0;
    await this.site.broadcast(message);
    await this.site.until(() => this.answers === processes);
  }

  private hear(message: Message): void {
    if (message.kind === 'done') this.answers++;
    if (message.kind === 'holding') this.holdings.push(message.holding);
    if (message.kind !== 'report') return;
    const { worker, visits, updates, noise } = message.report;
    this.visits[worker] += visits;
    this.noises[worker] = noise;
    this.updates += updates;
    this.passes += visits / (this.dealer.tokens * this.visits.length);
    this.onReport(message.report);
  }
}
