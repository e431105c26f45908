import { setFlagsFromString } from 'node:v8';
import { messageOf, quote } from '../../base/errors.js';
import { malformed } from '../rejection.js';
import { spend } from './evaluation.js';

/*
 * Regular expressions run on V8's linear-time engine, so that no record can make one backtrack without end. That
 * engine can neither ignore case nor repeat more than 16 times, so patterns that ask for either are rewritten.
 */

const IGNORE_CASE = '(?i)';
const MAX_REPEATS = 16;
const MAX_REWRITTEN_LENGTH = 20_000;
/** The characters of text times those of the pattern that count as one step. */
const WORK_PER_STEP = 32;

/** The start of a named group, or else one escape, class or character with any count that follows it. */
const PIECE =
  /\(\?P?<\w+>|(\\u[\da-fA-F]{4}|\\x[\da-fA-F]{2}|\\.|\[(?:\\.|[^\]\\])*\]|.)(?:\{(\d{1,3})(,\d{0,3})?\}(\??))?/gs;
/** Syntax of RE2 that JavaScript would silently read as something else. */
const FOREIGN_SYNTAX = /(?<!\\)(?:\\\\)*(\\[pPAzQ]|\[:[a-z]+:\])/;
/** Without groups and repetition, the ordinary engine cannot backtrack far, and it is many times faster. */
const MAY_BACKTRACK = /[(*+?{]/;

const swapCase = (text: string): string => (text === text.toLowerCase() ? text.toUpperCase() : text.toLowerCase());

function inBothCases(atom: string): string {
  if (atom.length === 1)
    return swapCase(atom).length === 1 && swapCase(atom) !== atom ? `[${atom}${swapCase(atom)}]` : atom;
  if (!atom.startsWith('[')) return atom;
  return atom.replace(/\\u....|\\x..|\\.|\p{L}(?:-\p{L})?/gsu, (part) =>
    part[0] === '\\' ? part : part + swapCase(part),
  );
}

/** Writes a count such as {40} as several counts that the engine accepts. */
function repeated(atom: string, least: number, most: number, lazy: string): string {
  let pattern = '';
  for (let left = least; left > 0; left -= MAX_REPEATS) pattern += `${atom}{${Math.min(left, MAX_REPEATS)}}`;
  if (most === Infinity) return `${pattern}${atom}*${lazy}`;
  for (let left = most - least; left > 0; left -= MAX_REPEATS)
    pattern += `${atom}{0,${Math.min(left, MAX_REPEATS)}}${lazy}`;
  return pattern;
}

function rewrite(written: string): string {
  const ignoresCase = written.startsWith(IGNORE_CASE);
  const rewritePiece = (piece: string, atom?: string, least?: string, range?: string, lazy = ''): string => {
    if (atom === undefined) return piece.replace('P<', '<');
    const cased = ignoresCase ? inBothCases(atom) : atom;
    const most = range === ',' ? Infinity : Number(range?.slice(1) ?? least);
    if (least === undefined || atom === ')' || most < Number(least)) return cased + piece.slice(atom.length);
    return repeated(cased, Number(least), most, lazy);
  };
  return written.slice(ignoresCase ? IGNORE_CASE.length : 0).replace(PIECE, rewritePiece);
}

export class Pattern {
  private readonly regExp: RegExp;

  constructor(written: string) {
    const refuse = (problem: string): Error => malformed(`the pattern ${quote(written)} ${problem}`);
    const foreign = FOREIGN_SYNTAX.exec(written)?.[1];
    if (foreign) throw refuse(`uses ${foreign}, which is not supported; write ^, $ or a class such as [a-z]`);
    const source = rewrite(written);
    if (source.length > MAX_REWRITTEN_LENGTH) throw refuse('is too long; shorten it');
    try {
      this.regExp = new RegExp(source);
    } catch (error) {
      throw refuse(`is invalid: ${messageOf(error).split(': ').at(-1)?.toLowerCase()}`);
    }
    if (!MAY_BACKTRACK.test(source)) return;
    setFlagsFromString('--enable-experimental-regexp-engine');
    try {
      this.regExp = new RegExp(source, 'l');
    } catch {
      throw refuse('cannot run in linear time; drop any lookaround, back reference or large count of a group');
    }
  }

  /** Returns the first match, followed by its groups. */
  find(text: string): RegExpExecArray | null {
    spend(Math.floor((text.length * (this.regExp.source.length + WORK_PER_STEP)) / WORK_PER_STEP));
    return this.regExp.exec(text);
  }
}
