// Seeded examples and their outcomes, in a backfill's files and then on two topics.
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { jsonLines } from '../../extensions/label-join/support.js';
import { seededRandom } from '../../support/statistics.js';

const START = Date.UTC(2024, 0, 1);
/** Examples are a second apart in event time. */
export const timeOf = (row) => START + 1000 * row;
export const WAIT = 300_000;
export const LEARN_AFTER = 60_000;

/** The partition of each of eight consecutive cards, so the partitions differ in size. */
const PARTITIONS = [0, 0, 0, 1, 1, 2, 3, 4];
const OUTCOME_PARTITIONS = 3;
/** One request to explain holds at most this many instances. */
const CARDS = 100;
/** A history key with so few records is exact, also in a replay. */
const VISIT_LENGTH = 4;
const ROWS_A_FILE = 500;
/** The files and the topics both hold this many seconds on the other side of the handover. */
const OVERLAP = 200;
const SEND_EVERY_MS = 250;
const ROWS_A_SEND = 20;

export const ADS = 10;
export const SITES = 7;
export const trueRate = (ad, site) => 1 / (1 + Math.exp(2.2 - 0.25 * ad - 0.15 * site));

const dated = (records, from, to) => records.filter(({ ts }) => ts >= timeOf(from) && ts < timeOf(to));

export class Traffic {
  readonly examples = [];
  readonly outcomes = [];
  /** The topics hold what is dated before this row. */
  sent: number;
  topics: { shown: string; clicked: string };
  private readonly random;
  private isPlaying = false;
  private playing = Promise.resolve();

  constructor(
    private readonly kafka,
    seed,
    /** The first row that is learned from the topic. */
    readonly handover,
  ) {
    this.random = seededRandom(seed);
    this.sent = handover - OVERLAP;
    onTestFinished(() => this.pause());
  }

  /** Writes the files, and fills the topics up to the handover. Returns the patterns of the files. */
  async prepare(folder) {
    const { kafka, handover } = this;
    const end = handover + OVERLAP;
    this.generateUntil(end);
    for (let first = 0; first < end; first += ROWS_A_FILE)
      folder(`shown-${first}.jsonl`, jsonLines(dated(this.examples, first, first + ROWS_A_FILE)));
    const clicked = dated(this.outcomes, 0, end).sort((a, b) => a.ts - b.ts);
    this.topics = {
      shown: await kafka.createTopic({ partitions: new Set(PARTITIONS).size }),
      clicked: await kafka.createTopic({ partitions: OUTCOME_PARTITIONS }),
    };
    await this.sendUntil(handover);
    return { shown: [folder('shown-*.jsonl')], clicked: [folder('clicked.jsonl', jsonLines(clicked))] };
  }

  /** Sends rows in the background, until `pause`. */
  play() {
    this.isPlaying = true;
    const send = async () => {
      while (this.isPlaying) {
        await this.sendUntil(this.sent + ROWS_A_SEND);
        await sleep(SEND_EVERY_MS);
      }
    };
    this.playing = send();
  }

  /** Resolves once no send is in flight, with whether it was playing. */
  async pause() {
    const wasPlaying = this.isPlaying;
    this.isPlaying = false;
    await this.playing;
    return wasPlaying;
  }

  /** Sends the remaining outcomes, which closes every window. */
  async finish() {
    await this.pause();
    await this.sendOutcomes(this.sent, this.sent + (3 * WAIT) / 1000);
  }

  /** A record holds several rows. Each card stays in one partition, so its rows are read in order. */
  async sendUntil(row) {
    this.generateUntil(row);
    const records = new Map();
    for (let at = this.sent; at < row; at++) {
      const partition = PARTITIONS[(at % CARDS) % PARTITIONS.length];
      const place = `${partition} ${Math.floor((at - this.sent) / ROWS_A_SEND)}`;
      const before = records.get(place)?.value ?? '';
      records.set(place, { partition, value: before + jsonLines([this.examples[at]]) });
    }
    await this.kafka.send(this.topics.shown, [...records.values()]);
    await this.sendOutcomes(this.sent, row);
    this.sent = row;
  }

  /** An outcome's partition has nothing to do with its example's. Every partition gets a heartbeat. */
  private sendOutcomes(from, to) {
    const messages = dated(this.outcomes, from, to)
      .sort((a, b) => a.ts - b.ts)
      .map((outcome) => ({ partition: outcome.ts % OUTCOME_PARTITIONS, value: JSON.stringify(outcome) }));
    for (let partition = 0; partition < OUTCOME_PARTITIONS; partition++)
      messages.push({ partition, value: JSON.stringify({ ts: timeOf(to) - 1 }) });
    return this.kafka.send(this.topics.clicked, messages);
  }

  private generateUntil(end) {
    const { random } = this;
    for (let row = this.examples.length; row < end; row++) {
      const [ad, site] = [ADS, SITES].map((count) => Math.floor(count * random()));
      const id = `v${row}`;
      const ts = timeOf(row);
      const card = `c${row % CARDS}`;
      const visit = `${card}-${Math.floor(row / (CARDS * VISIT_LENGTH))}`;
      this.examples.push({ id, ts, own: id, ad: `a${ad}`, site: `s${site}`, card, visit, amount: row % 97 });
      const addOutcome = (from, to) => this.outcomes.push({ id, ts: ts + from + Math.ceil((to - from) * random()) });
      if (random() < trueRate(ad, site)) {
        if (random() < 0.75) addOutcome(0, LEARN_AFTER);
        else addOutcome(LEARN_AFTER, WAIT);
        if (random() < 0.1) addOutcome(LEARN_AFTER, WAIT);
      } else if (random() < 0.05) addOutcome(WAIT, 2 * WAIT);
    }
  }
}
