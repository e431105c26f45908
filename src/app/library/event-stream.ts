import { Observable, type Observer, type Operator, type Subscription } from 'rxjs';

type Listener<Value> = Partial<Observer<Value>> | ((value: Value) => void) | null;

/** The errors that `run` has already thrown to its caller. */
const reported = new WeakSet<object>();

export function markAsReported(error: unknown): void {
  if (error instanceof Object) reported.add(error);
}

function ignoreIfReported(error: unknown): void {
  if (!(error instanceof Object && reported.has(error))) throw error;
}

/**
 * A pipeline's events. If a subscriber has no error handler, RxJS throws the error from a timer. That would end the host
 * program even though it has caught the same error from `run`, so here such a subscription just ends. Errors from the
 * host's own operators are thrown as usual.
 */
export class EventStream<Value> extends Observable<Value> {
  constructor(source: Observable<Value>) {
    super((subscriber) => source.subscribe(subscriber));
  }

  /** RxJS operators create their results through this method, so a piped stream is an EventStream too. */
  override lift<Result>(operator?: Operator<Value, Result>): Observable<Result> {
    return new EventStream(super.lift(operator));
  }

  override subscribe(
    listener?: Listener<Value>,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    if (!listener || typeof listener === 'function')
      return super.subscribe(listener, error ?? ignoreIfReported, complete);
    if (listener.error) return super.subscribe(listener);
    return super.subscribe({
      next: (value) => listener.next?.(value),
      error: ignoreIfReported,
      complete: () => listener.complete?.(),
    });
  }
}
