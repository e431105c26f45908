/*
 * Reduces a .proto file to what decides how its messages are decoded. Options may hold any text-format value, much of
 * which protobufjs cannot parse, and they and services name types from files that no record needs.
 */

const TOKEN = /\/\/.*|\/\*[\s\S]*?\*\/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\w.+-]+|\S/g;
const NEEDED_OPTION = /^(map_entry|features\.(field_presence|message_encoding))$/;
const OPTIONS_MESSAGE = /^\.?google\.protobuf\.\w+$/;
const OPENING = new Set(['{', '[', '(']);
const CLOSING = new Set(['}', ']', ')']);

interface Token {
  text: string;
  /** Lines are kept, so that a syntax error names the right one. */
  line: number;
}

function tokensOf(source: string): Token[] {
  const tokens: Token[] = [];
  let line = 0;
  let nextBreak = source.indexOf('\n');
  for (const { 0: text, index } of source.matchAll(TOKEN)) {
    for (; nextBreak >= 0 && nextBreak < index; line++) nextBreak = source.indexOf('\n', nextBreak + 1);
    if (!/^\/[/*]/.test(text)) tokens.push({ text, line });
  }
  return tokens;
}

/** The index of the first of these tokens, from `start` on, that is not inside brackets which open there or later. */
function indexOutside(tokens: Token[], start: number, ...wanted: string[]): number {
  let depth = 0;
  for (let at = start; at < tokens.length; at++) {
    const { text } = tokens[at];
    if (depth === 0 && wanted.includes(text)) return at;
    if (OPENING.has(text)) depth++;
    if (CLOSING.has(text)) depth--;
  }
  throw new Error(`"${wanted.at(-1)}" is missing after line ${tokens[start - 1].line + 1}`);
}

/** The index of the last token of a statement that decoding does not need, or undefined if it needs this one. */
function endOfNeedless(tokens: Token[], at: number): number | undefined {
  const [first, second = '', third] = tokens.slice(at, at + 3).map(({ text }) => text);
  if (first === ';') return at;
  if (first === 'option' && second !== '=' && !NEEDED_OPTION.test(second)) return indexOutside(tokens, at + 1, ';');
  if (first === 'import' && second === 'option') return indexOutside(tokens, at + 1, ';');
  if (third === '{' && (first === 'service' || (first === 'extend' && OPTIONS_MESSAGE.test(second))))
    return indexOutside(tokens, at + 3, '}');
  const isVisibility = (first === 'export' || first === 'local') && (second === 'message' || second === 'enum');
  return isVisibility ? at : undefined;
}

/** The needed ones of the options in the brackets from `open` to `close`, in brackets of their own. */
function neededOptions(tokens: Token[], open: number, close: number): string {
  const options: string[] = [];
  for (let start = open + 1; start < close; ) {
    const end = indexOutside(tokens, start, ',', ']');
    const texts = tokens.slice(start, end).map(({ text }) => text);
    if (NEEDED_OPTION.test(texts[0])) options.push(texts.join(' '));
    start = end + 1;
  }
  return options.length > 0 ? `[${options.join(', ')}]` : '';
}

export function simplifyProto(source: string): string {
  const tokens = tokensOf(source);
  let output = '';
  let line = 0;
  let startsStatement = true;
  for (let at = 0; at < tokens.length; at++) {
    const needlessEnd: number | undefined = startsStatement ? endOfNeedless(tokens, at) : undefined;
    if (needlessEnd !== undefined) {
      at = needlessEnd;
      continue;
    }
    const token = tokens[at];
    output += `${'\n'.repeat(token.line - line)} `;
    line = token.line;
    startsStatement = [';', '{', '}'].includes(token.text);
    const keyword = tokens[at - 2]?.text;
    if (token.text === '[') {
      const close = indexOutside(tokens, at + 1, ']');
      output += neededOptions(tokens, at, close);
      at = close;
    } else if (token.text === '{' && keyword === 'enum') {
      // The enum's own option has been dropped, and protobufjs needs it before the first alias.
      output += '{ option allow_alias = true;';
    } else if (keyword === 'edition' && /^.2024.$/.test(token.text)) {
      // protobufjs knows only edition 2023, whose defaults for decoding are the same.
      output += '"2023"';
    } else output += token.text;
  }
  return output;
}
