/*
 * Strips a .proto file down to what affects decoding. Options may hold text-format values that protobufjs cannot parse.
 * Options and services may also refer to types in files that no record needs.
 */

const TOKEN = /\/\/.*|\/\*[\s\S]*?\*\/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\w.+-]+|\S/g;
const NEEDED_OPTION = /^(map_entry|features\.(field_presence|message_encoding))$/;
const OPTIONS_MESSAGE = /^\.?google\.protobuf\.\w+$/;
const OPENING = new Set(['{', '[', '(']);
const CLOSING = new Set(['}', ']', ')']);

interface ProtoToken {
  text: string;
  /** Lines are kept, so that a syntax error names the right one. */
  line: number;
}

function tokensOf(source: string): ProtoToken[] {
  const tokens: ProtoToken[] = [];
  let line = 0;
  let nextBreak = source.indexOf('\n');
  for (const { 0: text, index } of source.matchAll(TOKEN)) {
    for (; nextBreak >= 0 && nextBreak < index; line++) nextBreak = source.indexOf('\n', nextBreak + 1);
    if (!/^\/[/*]/.test(text)) tokens.push({ text, line });
  }
  return tokens;
}

/** Returns the index of the first wanted token from `start` on, skipping any inside nested brackets. */
function indexOutside(tokens: ProtoToken[], start: number, ...wanted: string[]): number {
  let depth = 0;
  for (let at = start; at < tokens.length; at++) {
    const { text } = tokens[at];
    if (depth === 0 && wanted.includes(text)) return at;
    if (OPENING.has(text)) depth++;
    if (CLOSING.has(text)) depth--;
  }
  throw new Error(`"${wanted.at(-1)}" is missing after line ${tokens[start - 1].line + 1}`);
}

/** If decoding does not need the statement at `at`, returns the index of its last token. */
function endOfUnneededStatement(tokens: ProtoToken[], at: number): number | undefined {
  const [first, second = '', third] = tokens.slice(at, at + 3).map(({ text }) => text);
  if (first === ';') return at;
  if (first === 'option' && second !== '=' && !NEEDED_OPTION.test(second)) return indexOutside(tokens, at + 1, ';');
  if (first === 'import' && second === 'option') return indexOutside(tokens, at + 1, ';');
  if (third === '{' && (first === 'service' || (first === 'extend' && OPTIONS_MESSAGE.test(second))))
    return indexOutside(tokens, at + 3, '}');
  const isVisibility = (first === 'export' || first === 'local') && (second === 'message' || second === 'enum');
  return isVisibility ? at : undefined;
}

/** Rewrites the bracketed options from `open` to `close`, keeping only those that decoding needs. */
function neededOptions(tokens: ProtoToken[], open: number, close: number): string {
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
    const unneededEnd: number | undefined = startsStatement ? endOfUnneededStatement(tokens, at) : undefined;
    if (unneededEnd !== undefined) {
      at = unneededEnd;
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
