/** An iterable whose items can be fetched before their turn. Its consumer still gets every item and error, in order. */
export class ReadAhead<Item> implements AsyncIterable<Item> {
  private readonly iterator: AsyncIterator<Item>;
  private readonly ahead: Promise<IteratorResult<Item>>[] = [];
  private underWay: Promise<IteratorResult<Item>> | undefined;
  private hasFailed = false;

  /** `onItem` sees each item as soon as it is fetched. */
  constructor(
    items: AsyncIterable<Item>,
    private readonly onItem: (item: Item) => void,
  ) {
    this.iterator = items[Symbol.asyncIterator]();
  }

  async *[Symbol.asyncIterator](): AsyncIterator<Item> {
    try {
      for (;;) {
        const { value, done } = await (this.ahead.shift() ?? this.fetch());
        if (done) return;
        yield value;
      }
    } finally {
      await this.iterator.return?.();
    }
  }

  /** Waits for one more item. The result is 'failed' after an error, which is left for the consumer. */
  async extend(): Promise<'item' | 'end' | 'failed'> {
    if (this.hasFailed) return 'failed';
    if (!this.underWay) this.ahead.push(this.fetch());
    return (this.underWay as Promise<IteratorResult<Item>>).then(
      ({ done }) => (done ? 'end' : 'item'),
      () => 'failed',
    );
  }

  private fetch(): Promise<IteratorResult<Item>> {
    const fetched = async (): Promise<IteratorResult<Item>> => {
      try {
        const result = await this.iterator.next();
        if (!result.done) this.onItem(result.value);
        return result;
      } catch (error) {
        this.hasFailed = true;
        throw error;
      } finally {
        this.underWay = undefined;
      }
    };
    this.underWay = fetched();
    return this.underWay;
  }
}
