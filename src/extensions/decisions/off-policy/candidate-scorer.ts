import { fingerprintOf, loggedValuesFor } from '../../../records/envelopes/decision-entry.js';
import { appendSupplied, type SuppliedValue } from '../../../records/expressions/supplied.js';
import type { Records } from '../../../records/parser.js';
import { malformed, type Rejection } from '../../../records/rejection.js';
import type { Layout } from '../../../records/spec.js';
import { InstanceReader, type PreparedInstance, recordsOf } from '../../../serving/instances.js';
import type { Predictor } from '../../../serving/predictor.js';
import { Refusal } from '../../../serving/refusal.js';
import type { UnknownFieldLog } from '../../../serving/unknown-fields.js';
import type { LoggedDecision } from './logged-decision.js';

/** A candidate that waits to be scored, with the place where its prediction belongs. */
interface Pending {
  instance: PreparedInstance;
  values: SuppliedValue[];
  decision: number;
  candidate: number;
}

/** Scores the candidates of logged decisions as a server would have, with the history values of that moment. */
export class CandidateScorer {
  private readonly reader: InstanceReader;
  private readonly suppliedNames: string[];
  private readonly fingerprints: string[];

  constructor(
    private readonly predictor: Predictor,
    private readonly unknownLog: UnknownFieldLog,
  ) {
    const columns = predictor.spec.supplied?.columns ?? [];
    this.reader = new InstanceReader(predictor.spec);
    this.suppliedNames = columns.map(({ name }) => name);
    this.fingerprints = columns.map(fingerprintOf);
  }

  /** Returns a supplied column of the model that the entry has no values for, if there is one. */
  lackingColumn(decision: LoggedDecision): string | undefined {
    return this.suppliedNames[this.valuesOf(decision, 0).indexOf(undefined)];
  }

  /** Returns the predictions for each decision, or the reason why one of its candidates cannot be scored. */
  async score(decisions: LoggedDecision[]): Promise<(number[] | Rejection)[]> {
    const predictions = decisions.map((): number[] => []);
    const problems = new Map<number, string>();
    // The parser reads one layout at a time.
    const groups = new Map<Layout, Pending[]>();
    for (const [decision, logged] of decisions.entries()) {
      for (const [candidate, instance] of this.reader.read(logged.query).entries()) {
        if (instance instanceof Refusal) {
          problems.set(decision, instance.message);
          continue;
        }
        if (!groups.has(instance.layout)) groups.set(instance.layout, []);
        groups.get(instance.layout)?.push({ instance, values: this.valuesOf(logged, candidate), decision, candidate });
      }
    }
    for (const group of groups.values()) {
      const scores = await this.predictor.predict(this.recordsOf(group));
      this.unknownLog.note(scores);
      const messages = new Map(scores.rejected.map(({ record, message }) => [record, message]));
      for (const [record, { decision, candidate }] of group.entries()) {
        const result = scores.results[record];
        if (typeof result === 'number') predictions[decision][candidate] = result;
        else problems.set(decision, `candidates[${candidate}]: ${messages.get(record) ?? 'it holds no record'}`);
      }
    }
    return predictions.map((own, decision) => {
      const problem = problems.get(decision);
      return problem === undefined ? own : malformed(problem);
    });
  }

  private valuesOf({ history, definitions }: LoggedDecision, candidate: number): SuppliedValue[] {
    if (this.fingerprints.length === 0) return [];
    return loggedValuesFor(this.fingerprints, history?.[candidate] ?? null, definitions);
  }

  private recordsOf(group: Pending[]): Records {
    const records = recordsOf(group.map(({ instance }) => instance));
    if (this.suppliedNames.length === 0) return records;
    const layout = { ...records.layout, supplied: this.suppliedNames };
    return { ...appendSupplied(records, (record) => group[record].values), layout };
  }
}
