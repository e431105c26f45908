import { Observable, type Observer, type OperatorFunction, Subscriber, type Subscription, tap } from 'rxjs';

type Listener<Value> = Partial<Observer<Value>> | ((value: Value) => void) | null;

class SupervisedObservable<Value> extends Observable<Value> {
  constructor(
    private readonly inner: Observable<Value>,
    private readonly onError: (error: unknown) => void,
  ) {
    super();
  }

  override pipe<Result>(...operators: OperatorFunction<never, unknown>[]): Observable<Result> {
    return supervised(this.inner.pipe(...(operators as [])) as Observable<never>, this.onError);
  }

  override subscribe(listener?: Listener<Value>): Subscription {
    // RxJS itself subscribes in this way, as for `merge` or `firstValueFrom`, and passes errors on to its own caller.
    if (listener instanceof Subscriber) return this.inner.subscribe(listener);
    // `tap` turns an exception into an error notification.
    return this.inner.pipe(tap(listener ?? undefined)).subscribe({ error: this.onError });
  }
}

/**
 * Sends an exception in any subscriber of `source`, or in an operator piped onto it, to `onError`. RxJS would otherwise
 * rethrow the exception from a timer, which ends the process without a checkpoint or any cleanup.
 */
export function supervised<Value>(source: Observable<Value>, onError: (error: unknown) => void): Observable<Value> {
  return new SupervisedObservable(source, onError);
}
