import { Observable, type Observer, type Operator, type Subscription } from 'rxjs';

type Listener<Value> = Partial<Observer<Value>> | ((value: Value) => void) | null;

/** The errors that runs have failed with. Their callers have had them from `run`. */
const failures = new WeakSet<object>();

export function noteFailure(error: unknown): void {
  if (error instanceof Object) failures.add(error);
}

function ignoreFailure(error: unknown): void {
  if (!(error instanceof Object && failures.has(error))) throw error;
}

/**
 * A pipeline's events, and whatever is piped from them. RxJS throws an error that a subscriber has no handler for from a
 * timer, which ends the host program although it has caught the same error from `run`. Here such a subscriber just ends.
 * Errors of the host's own operators are thrown as usual.
 */
export class EventStream<Value> extends Observable<Value> {
  constructor(source: Observable<Value>) {
    super((subscriber) => source.subscribe(subscriber));
  }

  /** Every operator makes its result through this. */
  override lift<Result>(operator?: Operator<Value, Result>): Observable<Result> {
    return new EventStream(super.lift(operator));
  }

  override subscribe(
    listener?: Listener<Value>,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    if (!listener || typeof listener === 'function') return super.subscribe(listener, error ?? ignoreFailure, complete);
    if (listener.error) return super.subscribe(listener);
    return super.subscribe({
      next: (value) => listener.next?.(value),
      error: ignoreFailure,
      complete: () => listener.complete?.(),
    });
  }
}
