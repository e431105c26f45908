import { execFileSync } from 'node:child_process';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { sampleRecords } from '../../src/records/stream/row-splitter.js';
import { scratch } from '../support/cli.js';
import { needs } from '../support/needs.js';
import { PYTHON } from '../support/peers.mjs';
import { configOf, read } from './support.js';

const ARFF = '@RELATION weather\n@attribute wind numeric\n@attribute class {0,1}\n@data\n3,1\n4,0\n';

test.for([
  ['an ARFF file', `% Title, source\n%\n\n${ARFF}`],
  ['an ARFF file', gzipSync(`${'% A long description, of many lines\n'.repeat(1200)}${ARFF}`)],
  ['XML', Buffer.from('\ufeff<?xml version="1.0"?>\n<rows/>\n', 'utf16le')],
  ['XML', '<row click="1" city="Oslo"/>\n<row click="0" city="Graz"/>\n'],
  ['HTML', '<!DOCTYPE html>\n<html><body>Sign in, please</body></html>\n'],
  ['a Markdown table', '# Clicks\n\n| click | city |\n|:--|--:|\n| 1 | Oslo |\n'],
  ['a table drawn by a database client', '+---+---+\n| y | x |\n+---+---+\n| 1 | 2 |\n+---+---+\n'],
  ['an SQL dump', "-- MySQL dump 10.13\n/*!40101 SET NAMES utf8 */;\nINSERT INTO `t` VALUES (1,'a'),(0,'b');\n"],
  ['an Excel .xls workbook', Buffer.from('d0cf11e0a1b11ae1000000', 'hex')],
  ['compressed with bzip2', 'BZh11AY&SY'],
  ['YAML', '- click: 1\n  city: Oslo\n'],
  ['a Git LFS pointer', 'version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n'],
  ['binary data', Buffer.from(Array.from({ length: 500 }, (_, at) => (at * 37 + 5) % 256))],
])('%s is refused by name', async ([kind, content]) => {
  await expect(read(scratch()('data.csv', content))).rejects.toThrow(`data.csv is ${kind}, which cannot be read`);
});

const WRITE_ALL = `
import os, sqlite3, sys, tarfile
import duckdb, numpy, pandas, pyarrow, pyarrow.orc
os.chdir(sys.argv[1])
frame = pandas.DataFrame({"click": [1, 0] * 20, "price": numpy.arange(40) / 8})
table = pyarrow.Table.from_pandas(frame)
frame.to_feather("feather")
frame.to_pickle("pickle")
frame.to_html("html")
frame.to_xml("xml", parser="etree")
frame.to_stata("stata", version=118)
pyarrow.orc.write_table(table, "orc")
with pyarrow.ipc.new_stream("stream", table.schema) as stream:
    stream.write_table(table)
with open("npy", "wb") as file:
    numpy.save(file, frame.to_numpy())
database = sqlite3.connect("sqlite")
frame.to_sql("clicks", database)
with open("dump", "w") as file:
    file.write("\\n".join(database.iterdump()))
duckdb.connect("duck").execute("create table clicks as select * from frame").close()
with tarfile.open("tar", "w:gz") as archive:
    archive.add("dump")
`;

test('what pandas, NumPy, Arrow and databases write is refused by name', async (context) => {
  needs(context, 'parquet-writers');
  const folder = scratch();
  execFileSync(PYTHON, ['-c', WRITE_ALL, folder('')]);
  const kinds = {
    feather: 'Feather file',
    pickle: 'Python pickle',
    html: 'is HTML',
    xml: 'is XML',
    stata: 'Stata file',
    orc: 'ORC file',
    stream: 'Arrow stream',
    npy: 'NumPy .npy file',
    sqlite: 'SQLite database',
    dump: 'SQL dump',
    duck: 'DuckDB database',
    tar: 'tar archive',
  };
  for (const [name, kind] of Object.entries(kinds)) await expect(read(folder(name))).rejects.toThrow(kind);
});

test.for([
  ['a header that starts like ORC', 'ORCID,y\na,1\nb,0\n'],
  ['a header that starts with a percent sign', '%fat,y\n3,1\n4,0\n'],
  ['a header in angle brackets', '<DATE>,<OPEN>,y\n20240101,3,1\n20240102,4,0\n'],
  ['markup and SQL in cells', 'y,text\n1,<html><body>\n0,"a\nINSERT INTO t VALUES (1)"\n'],
  ['a row of dashes', 'a|b|y\n-|-|1\nx|z|0\n'],
  ['markup in the first cell, given the delimiter', '<html> a,1\n<html> b,0\n', { delimiter: ',', label: 2 }],
])('a table with %s is read', async ([, text, input]) => {
  expect((await read(scratch()('data', text), input)).count).toBe(2);
});

test('a topic is refused by most of its values, and not by a stray one', () => {
  const sample = (values) =>
    sampleRecords(
      values.map((value) => Buffer.from(value)),
      configOf().input,
      undefined,
      undefined,
    );
  const xml = '<?xml version="1.0"?><click/>';
  expect(() => sample([xml, xml, '{"y":1}'])).toThrow(/The topic is XML/);
  expect(sample([xml, '{"y":0}', '{"y":1}']).layout.format).toBe('json');
});
