import { catchError, concatMap, defer, filter, finalize, mergeMap, type OperatorFunction, pipe, tap } from 'rxjs';
import { fromPortable } from '../../base/errors.js';
import type { BatchResult } from '../workers/batch-result.js';
import type { Attempt } from './attempt.js';
import type { PendingStep } from './batches.js';
import type { BatchDispatcher, Job } from './dispatcher.js';
import type { Step } from './steps.js';

function jobsFor(dispatcher: BatchDispatcher, step: Step): AsyncIterable<Job> {
  return step.kind === 'batch' ? dispatcher.submit(step.batch, step.workers) : dispatcher[step.kind]();
}

/** Passes batches to the workers in order, as credit allows, and emits their results in the order that they finish. */
export function dispatch({ dispatcher, batchSizes, control }: Attempt): OperatorFunction<PendingStep, BatchResult> {
  return pipe(
    concatMap(({ step, done }) =>
      defer(() => jobsFor(dispatcher, step)).pipe(catchError(control.fail), finalize(done)),
    ),
    mergeMap(({ run, end }) => defer(run).pipe(catchError(control.fail), finalize(end))),
    // Emptying the list frees its scores soon. The job's promises refer to it, and have waited long enough to reach
    // V8's old generation, where they would keep the scores until a full collection.
    mergeMap((results) => results.splice(0)),
    // A batch that was added to a pending push is reported again once that push is sent.
    filter(({ status }) => status !== 'pending'),
    tap((result) => {
      if (result.error) {
        control.fail(fromPortable(result.error));
        return;
      }
      batchSizes.observe(result);
      control.onProgress();
    }),
  );
}
