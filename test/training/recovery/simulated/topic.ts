import { interruption } from '../../../../src/base/errors.js';
import { sleep } from '../../../../src/base/waiting.js';
import { Spans } from '../../../../src/records/formats/framing.js';
import { position } from '../../../../src/records/stream/ranges.js';
import { copyRecords } from '../../../../src/records/stream/source.js';

const LAYOUT = { format: 'json' };
const COLUMNS = ['site', 'ad'];
const VALUES = 8;

/** Every feature that a row can have, as [column, value]. */
export const FEATURES = COLUMNS.flatMap((column) => Array.from({ length: VALUES }, (_, at) => [column, `v${at}`]));

/** A row of a partition. One without `features` is bad. */
export function rowAt(offset, place, features, label) {
  const text = features ? JSON.stringify({ click: label, ...Object.fromEntries(features) }) : '{"click": 1, "site';
  return { offset, place, features, text, at: position(offset, place) };
}

/** Trainers may see different first records, and so propose different specs. */
const SAMPLES = [1, 2].map((width) => [
  rowAt(
    0,
    0,
    COLUMNS.slice(0, width).map((column) => [column, 'v0']),
    1,
  ),
]);

/** Partitions with several rows to a record, gaps between offsets and bad rows. Their records arrive over `duration`. */
export function randomTopic(chance, duration) {
  return Array.from({ length: chance.between(1, 3) }, (_, index) => {
    const origin = chance.pick([0, 0, 17]);
    const records = chance.between(6, 14);
    const rows = [];
    let offset = origin;
    for (let record = 0; record < records; record++, offset += chance.pick([1, 1, 1, 4])) {
      const arrival = (record * duration) / records;
      for (let place = 0, count = chance.pick([1, 1, 2, 5]); place < count; place++) {
        const features = COLUMNS.map((column) => [column, `v${chance.between(0, VALUES - 1)}`]);
        const isBad = record > 0 && chance.next() < 0.08;
        rows.push({ ...rowAt(offset, place, isBad ? undefined : features, chance.between(0, 1)), arrival });
      }
    }
    return { name: `partition ${index}`, index, origin, rows, end: offset };
  });
}

function pieceOf({ name, index }, rows, start, end) {
  const spans = new Spans();
  let used = 0;
  for (const { text, offset, place } of rows) {
    spans.add(used, used + text.length, offset, place);
    used += text.length + 1;
  }
  const bytes = Buffer.from(rows.map(({ text }) => `${text}\n`).join(''));
  return {
    partition: name,
    provenance: { topic: 't', partition: index },
    epoch: 0,
    layout: LAYOUT,
    bytes,
    spans,
    start,
    end,
  };
}

/** One member of a consumer group. `member.assigned` holds its last known partitions, which may be long out of date. */
export class TopicSource {
  readonly isFinite = false;
  readonly isLive = true;
  private reading = [];

  constructor(
    private readonly topic,
    private readonly member,
    private readonly chance,
    private readonly onAcknowledged,
  ) {}

  async *samples() {
    const rows = this.chance.pick(SAMPLES);
    yield { read: () => copyRecords(pieceOf(this.topic[0], rows, 0n, 0n)), isPartial: true, isLast: true };
  }

  async *read({ resume, signal }) {
    const { chance, member } = this;
    const { assigned } = member;
    const cursors = await resume(assigned.map(({ name, origin }) => ({ name, identity: 'the topic', origin })));
    this.reading = assigned;
    while (!signal.aborted) {
      await member.running();
      if (member.assigned !== assigned) throw interruption('the group has rebalanced');
      for (const [at, partition] of assigned.entries()) {
        const unread = partition.rows.filter((row) => row.at >= cursors[at]);
        const rows = unread.slice(0, chance.between(1, 12)).filter(({ arrival = 0 }) => arrival <= Date.now());
        const end = unread[rows.length]?.at ?? position(partition.end);
        if (end > cursors[at]) yield pieceOf(partition, rows, cursors[at], end);
        if (end > cursors[at]) cursors[at] = end;
      }
      await sleep(chance.between(20, 300), signal);
    }
  }

  followed() {
    return this.reading.map(({ name }) => name);
  }

  async acknowledge(watermarks) {
    for (const [name, marks] of watermarks) this.onAcknowledged(name, marks);
  }
}
