import { type Bytes, isDigit } from '../../base/bytes.js';
import { quote } from '../../base/errors.js';
import { LIBFFM_FORMAT, LIBSVM_FORMAT } from '../assembly/protocol.js';
import type { RecordSink } from '../features/sink.js';
import { malformed, type Rejection } from '../rejection.js';
import { findByte, isSpace, type Reader, skipSpaces } from './reader.js';
import { COLON, endOfName, Namespaces, readValue, startScanner, withoutLeadingZeros } from './sparse-text.js';

const HASH = 35;

/** Reads LIBSVM's `label index:value ...`, or with `hasFields` libffm's `label field:index:value ...`. */
export class LibsvmReader implements Reader {
  private readonly namespaces: Namespaces;

  constructor(
    private readonly sink: RecordSink,
    private readonly hasFields: boolean,
  ) {
    this.namespaces = new Namespaces(sink);
    startScanner(sink, hasFields ? LIBFFM_FORMAT : LIBSVM_FORMAT, ['label']);
  }

  read(bytes: Bytes, start: number, recordEnd: number): boolean {
    if (this.sink.scanner?.read(bytes, start, recordEnd)) return true;
    const { data } = bytes;
    const end = findByte(bytes, HASH, start, recordEnd);
    let at = skipSpaces(data, start, end);
    if (at === end) return false;
    let stop = endOfName(bytes, at, end);
    if (stop === end || isSpace(data[stop])) {
      this.sink.label(bytes, at, stop);
      at = skipSpaces(data, stop, end);
    }
    let namespace = this.hasFields ? undefined : this.namespaces.at(bytes, at, at).column;
    for (; at < end; at = skipSpaces(data, stop, end)) {
      let nameStart = at;
      let colon = this.colonAfter(bytes, at, at, end);
      const isQuery = data[at] === 113 && bytes.text(at, colon) === 'qid';
      if (!isQuery && this.hasFields) {
        namespace = this.namespaces.at(bytes, withoutLeadingZeros(data, at, colon), colon).column;
        nameStart = colon + 1;
        colon = this.colonAfter(bytes, at, nameStart, end);
      }
      stop = endOfName(bytes, colon + 1, end);
      if (stop < end && !isSpace(data[stop])) throw this.badFeature(bytes, at, end);
      if (isQuery || !namespace) continue;
      if (!this.hasFields)
        for (let digit = at; digit < colon; digit++) if (!isDigit(data[digit])) throw this.badFeature(bytes, at, end);
      if (data[nameStart] === 48) nameStart = withoutLeadingZeros(data, nameStart, colon);
      this.sink.feature(namespace, bytes, nameStart, colon, readValue(bytes, colon + 1, stop));
    }
    return true;
  }

  private colonAfter(bytes: Bytes, feature: number, start: number, end: number): number {
    const colon = endOfName(bytes, start, end);
    if (colon === start || colon === end || bytes.data[colon] !== COLON) throw this.badFeature(bytes, feature, end);
    return colon;
  }

  private badFeature(bytes: Bytes, start: number, end: number): Rejection {
    const [word] = bytes.text(start, Math.min(end, start + 80)).split(/\s/);
    const shape = this.hasFields ? 'field:index:value' : 'index:value';
    return malformed(`${quote(word)} is not ${shape}; check --format`);
  }
}
