import '../../../../src/app/components.js';
import { DamagedFile, jsonOf } from '../../../../src/base/container.js';
import { failure } from '../../../../src/base/errors.js';
import { sleep } from '../../../../src/base/waiting.js';
import { Shard } from '../../../../src/parameter-server/shard/shard.js';

export const QUIET = { info() {}, warn() {}, error() {} };

/** A shard's process and its disk. `onSaved` receives the header of each checkpoint that reaches the disk. */
export class Machine {
  shard: Shard | undefined;
  /** Newest first. */
  files = [];
  private sequence = 0;
  private life = 0;

  constructor(
    private readonly index,
    private readonly count,
    private readonly chance,
    private readonly onSaved,
  ) {}

  /** The disk as this life of the process sees it. Once that is killed, its writes reach nothing. */
  store() {
    const { life, chance } = this;
    const machine = this;
    return {
      place: `disk ${this.index}`,
      isPaused: async () => false,
      isEmpty: () => this.files.length === 0,
      list: async () => this.files.map(({ name }) => name),
      async *read(name) {
        const { frames, isDamaged } = machine.files.find((file) => file.name === name);
        yield* isDamaged ? frames.slice(0, -1) : frames;
        if (isDamaged) throw new DamagedFile(name, 'a checksum is wrong');
      },
      write: async (source, _isAligned, keep) => {
        if (life !== this.life) return;
        const frames = [];
        for (const { kind, payload } of source) {
          frames.push({ kind, payload: new Uint8Array(payload) });
          // Pushes continue between writing the header and the keys, and the checkpoint must not include them.
          if (frames.length === 1) await sleep(chance.between(1, 150));
        }
        if (life !== this.life) return chance.note('checkpoint cut short');
        if (chance.strikes('full disk', 0.05)) throw failure('The disk is full.');
        this.files = [{ name: `checkpoint ${++this.sequence}`, frames }, ...this.files].slice(0, keep);
        this.onSaved(jsonOf(frames[0]));
      },
      setAside: async (name) => {
        chance.note('fallback from a damaged checkpoint');
        this.files = this.files.filter((file) => file.name !== name);
      },
    };
  }

  async start() {
    this.shard = await Shard.open(this.index, this.count, this.store(), QUIET);
  }

  kill() {
    this.life++;
    const { shard } = this;
    this.shard = undefined;
    // Closing only stops the shard's timers. Its disk is out of reach, so its last checkpoint is lost.
    shard?.close().catch(() => {});
  }
}
