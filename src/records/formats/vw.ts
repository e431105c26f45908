import { type Bytes, isDigit, Scratch } from '../../base/bytes.js';
import { VW_FORMAT } from '../assembly/protocol.js';
import type { Column } from '../features/columns.js';
import { NON_FINITE } from '../features/numbers.js';
import type { RecordSink } from '../features/sink.js';
import { malformed } from '../rejection.js';
import { findByte, type Reader, skipSpaces } from './reader.js';
import {
  BAR,
  COLON,
  endOfName,
  endOfWord,
  Namespaces,
  readValue,
  startScanner,
  withoutLeadingZeros,
} from './sparse-text.js';

const TAB = 9;
const APOSTROPHE = 39;
/** Up to three numbers and a tag. Without the apostrophe, any line of text would pass for an example. */
export const VW_WITHOUT_FEATURES = /^([^\t|]*\t)? *([-+.\d][-+.\deE]* +){0,3}'[^\s|]*\s*$/;
/** VW reads these starts as numbers: a digit, an infinity, or a sign or a point that stands for zero. */
const NUMBER_START = /^[-+]?(\.?\d|inf|nan)|^-?\.?(e-?\d*)?$/i;

/** Whether a feature's value is text, as in `city:paris` or `domain:.com`. */
function isText(bytes: Bytes, start: number, end: number): boolean {
  const { data } = bytes;
  const first = data[start];
  if (start === end || isDigit(first)) return false;
  const isSignOrPoint = first === 45 || first === 43 || first === 46;
  if (!isSignOrPoint) return !NON_FINITE.test(bytes.text(start, end));
  if (start + 1 < end && isDigit(data[start + 1])) return false;
  return !NUMBER_START.test(bytes.text(start, end));
}

/** Returns where the label starts. VW drops whatever precedes a tab, which is the key that Hadoop's tools write there. */
function startOfLabel(bytes: Bytes, start: number, bar: number): number {
  const tab = findByte(bytes, TAB, start, bar);
  if (tab === bar) return start;
  if (findByte(bytes, TAB, tab + 1, bar) < bar)
    throw malformed('more than one tab before the first "|"; one may follow an id, and spaces separate the rest');
  return tab + 1;
}

/** Reads Vowpal Wabbit's text with simple labels: `label importance initial 'tag|namespace:weight name:value ...`. */
export class VwReader implements Reader {
  private readonly namespaces: Namespaces;
  private readonly scratch = new Scratch();

  constructor(private readonly sink: RecordSink) {
    this.namespaces = new Namespaces(sink);
    startScanner(sink, VW_FORMAT, ['id', 'label', 'weight']);
  }

  read(bytes: Bytes, start: number, end: number): boolean {
    const { data } = bytes;
    const { sink } = this;
    if (sink.scanner?.read(bytes, start, end)) return true;
    let at = findByte(bytes, BAR, start, end);
    if (at === end && !VW_WITHOUT_FEATURES.test(bytes.text(start, end)))
      throw malformed('no "|" before the features; VW text reads "label |namespace feature ..."');
    this.readLabels(bytes, startOfLabel(bytes, start, at), at);
    while (at < end) {
      at++;
      let stop = endOfName(bytes, at, end);
      const { column } = this.namespaces.at(bytes, at, stop);
      let weight = 1;
      if (stop < end && data[stop] === COLON) {
        at = stop + 1;
        stop = endOfWord(data, at, end);
        weight = readValue(bytes, at, stop);
      }
      for (let unnamed = 0; ; ) {
        at = skipSpaces(data, stop, end);
        if (at === end || data[at] === BAR) break;
        stop = endOfName(bytes, at, end);
        const isPlain = stop === end || data[stop] !== COLON;
        if (isPlain) sink.feature(column, bytes, withoutLeadingZeros(data, at, stop), stop, weight);
        else {
          const ordinal = stop === at ? unnamed++ : -1;
          stop = this.readValued(column, bytes, at, stop, end, weight, ordinal);
        }
      }
    }
    return true;
  }

  /** Reads `name:value`, and returns where it ends. An unnamed feature is named by its `ordinal`, which is otherwise -1. */
  private readValued(
    namespace: Column,
    bytes: Bytes,
    start: number,
    colon: number,
    end: number,
    weight: number,
    ordinal: number,
  ): number {
    const { data } = bytes;
    const stop = endOfWord(data, colon + 1, end);
    if (isText(bytes, colon + 1, stop)) {
      // VW takes `name:text` as one feature with the value 1.
      this.sink.feature(namespace, bytes, start, stop, weight);
      return stop;
    }
    const value = weight * readValue(bytes, colon + 1, stop);
    if (ordinal < 0) this.sink.feature(namespace, bytes, withoutLeadingZeros(data, start, colon), colon, value);
    else {
      const length = this.scratch.write(String(ordinal));
      this.sink.feature(namespace, this.scratch.bytes, 0, length, value);
    }
    return stop;
  }

  private readLabels(bytes: Bytes, start: number, bar: number): void {
    const { data } = bytes;
    let word = 0;
    for (let at = skipSpaces(data, start, bar); at < bar; word++) {
      const stop = endOfWord(data, at, bar);
      const next = skipSpaces(data, stop, bar);
      // The last word is the tag if it touches the bar or starts with an apostrophe.
      if (next === bar && (stop === bar || data[at] === APOSTROPHE))
        this.sink.id(bytes, data[at] === APOSTROPHE ? at + 1 : at, stop);
      else if (word === 0) this.sink.label(bytes, at, stop);
      else if (word === 1) this.sink.weight(bytes, at, stop);
      else if (word === 2) this.sink.offset(readValue(bytes, at, stop));
      else
        throw malformed('too many words before the first "|"; write label, importance, initial prediction and \'tag');
      at = next;
    }
  }
}
