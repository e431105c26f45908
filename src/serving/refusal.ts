import { unknownModel } from '../parameter-server/model-set.js';

export const REFUSAL_CODES = ['invalid', 'too_large', 'overloaded', 'unavailable', 'deadline'] as const;
export type RefusalCode = (typeof REFUSAL_CODES)[number];

/** Why a request gets no answer. Each transport has its own status for each code. */
export class Refusal extends Error {
  constructor(
    readonly code: RefusalCode,
    message: string,
    /** The index of the instance or candidate at fault. */
    readonly instance?: number,
    readonly field?: string,
  ) {
    super(message);
    this.name = 'Refusal';
  }

  toJSON(): object {
    const { code, message, instance, field } = this;
    return { code, message, instance, field };
  }
}

export const noSuchModel = (name: string, known: string[]): Refusal =>
  new Refusal('invalid', `model: ${unknownModel(name, known)}`, undefined, 'model');

export const lateRefusal = (): Refusal =>
  new Refusal('deadline', 'The deadline passed before the answer was ready. Allow more time, or send fewer instances.');
