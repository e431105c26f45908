import { addProfile, dropRareValues, emptyProfile, MAX_VALUES, type Profile } from '../profile/profile.js';

/** The window holds about the latest thousand sampled records, in parts. */
const WINDOW_RECORDS = 1000;
const PART_RECORDS = 250;
/** A part takes records for so long, and is dropped so long after it began. */
const PART_MS = 900_000;
const MAX_AGE_MS = 3 * 3_600_000;
const MAX_UNKNOWN_FIELDS = 100;

interface Part {
  startedAt: number;
  profile: Profile;
  requests: number;
  /** The fields that the model does not know. */
  unknownFields: Set<string>;
}

/** The profile of the latest sampled requests. */
export class RequestWindow {
  /** The oldest first. */
  private parts: Part[] = [];

  get profiles(): Profile[] {
    return this.parts.map(({ profile }) => profile);
  }

  get sampled(): number {
    return this.parts.reduce((sum, { profile }) => sum + profile.sampled, 0);
  }

  get requests(): number {
    return this.parts.reduce((sum, { requests }) => sum + requests, 0);
  }

  get unknownFields(): string[] {
    return this.parts.flatMap(({ unknownFields }) => [...unknownFields]);
  }

  /** Adds the sampled records of one request. */
  add(profile: Profile, unknownFields: string[], now: number): void {
    let part = this.parts.at(-1);
    if (!part || part.profile.sampled >= PART_RECORDS || now - part.startedAt >= PART_MS) {
      part = { startedAt: now, profile: emptyProfile(), requests: 0, unknownFields: new Set() };
      this.parts.push(part);
    }
    part.requests++;
    addProfile(part.profile, profile);
    dropRareValues(part.profile, 4 * MAX_VALUES);
    for (const name of unknownFields) if (part.unknownFields.size < MAX_UNKNOWN_FIELDS) part.unknownFields.add(name);
    while (this.sampled - this.parts[0].profile.sampled >= WINDOW_RECORDS) this.parts.shift();
  }

  /** Drops the parts that are too old, and returns whether there were any. */
  expire(now: number): boolean {
    const before = this.parts.length;
    this.parts = this.parts.filter(({ startedAt }) => now - startedAt < MAX_AGE_MS);
    return this.parts.length < before;
  }
}
