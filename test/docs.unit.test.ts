import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { undescribed, withReference } from '../src/build/reference.mjs';
import { ROOT } from './support/cli.js';
import { readPage } from './support/docs.js';

// app/cli/commands.test.ts checks that this file is current.
const schema = JSON.parse(readFileSync(join(ROOT, 'pipelines/pipeline.schema.json'), 'utf8'));

test('every setting has a description', () => {
  expect(undescribed(schema)).toEqual([]);
  const lacking = structuredClone(schema);
  delete lacking.properties.shards.properties.tls.anyOf[1].properties.ca.description;
  delete lacking.properties.challengers.additionalProperties.properties.warmStart.description;
  expect(undescribed(lacking)).toEqual(['shards.tls.ca', 'challengers.NAME.warmStart']);
});

test('the reference is what "npm run generate" writes', () => {
  const page = readPage('pipeline.md');
  expect(page).toBe(withReference(page, schema));
  expect(page).toContain('| `state.keep` | 2 to 1000 | 3 |');
  expect(page).toContain('| `source.kafka.group` | text | `freshet-NAME` | The consumer group |');
});

const prose = (file) => readFileSync(join(ROOT, file), 'utf8').replace(/^```.*?^```$/gms, '');

/** As GitHub makes them. */
const anchorsOf = (file) =>
  [...prose(file).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\d _-]/gu, '')
      .replaceAll(' ', '-'),
  );

function resolves(from, link) {
  const [path, anchor] = link.split('#');
  const target = path ? join(dirname(from), path) : from;
  return existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor));
}

const linksOf = (file) => [...prose(file).matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(([, link]) => link);
const pages = readdirSync(join(ROOT, 'docs'))
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);

test('every relative link leads to a file, and to a heading in it', () => {
  const links = ['README.md', ...pages].flatMap((file) => linksOf(file).map((link) => [file, link]));
  expect(links.length).toBeGreaterThan(100);
  expect(links.filter(([file, link]) => !resolves(file, link))).toEqual([]);
  expect(['none.md', 'pipeline.md#none', '#none'].filter((link) => resolves('docs/models.md', link))).toEqual([]);
});

test('the README leads to every page', () => {
  expect(pages.filter((page) => !linksOf('README.md').includes(page))).toEqual([]);
});
