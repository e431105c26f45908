import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './cli.js';

export const readPage = (page) => readFileSync(join(ROOT, 'docs', page), 'utf8');

/** The first code block in a language under a second-level heading of a page in docs/. */
export function snippet(page, heading, language) {
  const section = readPage(page)
    .split(/^## /m)
    .find((text) => text.startsWith(`${heading}\n`));
  const code = new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\`$`, 'ms').exec(section ?? '')?.[1];
  if (!code) throw new Error(`docs/${page} has no ${language} block under "${heading}"`);
  return code;
}
