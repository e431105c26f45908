import { expect, test, vi } from 'vitest';
import { plainLog, withFields } from '../../src/base/log.js';
import { createLog } from '../../src/base/log-output.js';

const ISO_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z/;

/** Returns what `use` writes to standard error through a log of this format. */
function outputOf(logFormat, use, logLevel = 'info') {
  const write = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  try {
    use(createLog({ logLevel, logFormat }));
    return write.mock.calls.map(([text]) => text.replace('\r\x1b[K', '')).join('');
  } finally {
    write.mockRestore();
  }
}

const FIELDS = { rise: 0.25, model: 'wide', held: false, absent: undefined };

test('a text line has a date, a level, the message and its fields', () => {
  const line = outputOf('text', (log) => log.warn('Drift detected', FIELDS));
  expect(line.replace(ISO_TIME, 'TIME')).toBe('TIME WARN  Drift detected rise=0.25 model=wide held=false\n');
});

test('a JSON line has each field as a key, with its type', () => {
  expect(JSON.parse(outputOf('json', (log) => log.warn('Drift detected', FIELDS)))).toEqual({
    time: expect.stringMatching(ISO_TIME),
    level: 'warn',
    msg: 'Drift detected',
    rise: 0.25,
    model: 'wide',
    held: false,
  });
});

test.for(['text', 'json'])('%s lines below the level are left out', (format) => {
  expect(outputOf(format, (log) => log.info('Started'), 'warn')).toBe('');
  expect(outputOf(format, (log) => log.warn('Started'), 'warn')).toContain('Started');
  expect(outputOf(format, (log) => log.error('Failed'), 'silent')).toBe('');
});

test.for([
  ['127.0.0.1:9464', '127.0.0.1:9464'],
  ['two words', '"two words"'],
  ['a=b', '"a=b"'],
  ['say "no"', '"say \\"no\\""'],
  ['C:\\data', '"C:\\\\data"'],
  ['', '""'],
])('the field value %j is written as %s', ([value, written]) => {
  expect(withFields('Read', { value })).toBe(`Read value=${written}`);
});

const USER_TEXT = 'a\nERROR forged \x1b[2J\u202e %s %d';

test('a user’s text can neither start a text line nor control the terminal', () => {
  const line = outputOf('text', (log) => log.info(USER_TEXT, { column: USER_TEXT }));
  expect(line).toContain('a\\u000aERROR forged \\u001b[2J\\u202e %s %d column="a\\nERROR');
  expect(line.slice(0, -1)).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
});

test('a user’s text is unchanged in a JSON line', () => {
  const line = outputOf('json', (log) => log.info(USER_TEXT, { column: USER_TEXT }));
  expect(line.trimEnd()).not.toContain('\n');
  expect(JSON.parse(line)).toMatchObject({ msg: USER_TEXT, column: USER_TEXT });
});

test('a library user’s logger receives the fields as part of the message', () => {
  const logger = { info: vi.fn(), warn: vi.fn(), error: vi.fn() };
  plainLog(logger).error('Checkpoint failed', { shard: 2 });
  expect(logger.error.mock.calls).toEqual([['Checkpoint failed shard=2']]);
});
