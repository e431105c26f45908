import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { builtFile } from '../../base/package-files.js';
import type { EvaluationReport } from '../../training/scoring/report-contents.js';

const read = (file: string): Promise<string> => readFile(builtFile(`browser/status-page/${file}`), 'utf8');

const hashOf = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

/** Returns the page of `--report`: one file with its script, its style and its data, which loads nothing else. */
export async function renderReport(report: EvaluationReport): Promise<string> {
  const [page, script, style, icon] = await Promise.all(
    ['report.html', 'report-main.js', 'style.css', 'icon.svg'].map(read),
  );
  const policy = [
    "default-src 'none'",
    `script-src ${hashOf(script)}`,
    `style-src ${hashOf(style)}`,
    'img-src data:',
    ...['base-uri', 'form-action', 'trusted-types'].map((directive) => `${directive} 'none'`),
    "require-trusted-types-for 'script'",
  ];
  // Without a "<", no text in the data can end its element.
  const contents = JSON.stringify(report).replaceAll('<', '\\u003c');
  const parts: Record<string, string> = {
    POLICY: policy.join('; '),
    ICON: `data:image/svg+xml;base64,${Buffer.from(icon).toString('base64')}`,
    STYLE: `<style>${style}</style>`,
    SCRIPTS: `<script id="contents" type="application/json">${contents}</script><script type="module">${script}</script>`,
  };
  // One pass replaces all the markers, so that text which looks like one stays as it is.
  return page.replace(/(?:<!-- )?%([A-Z]+)%(?: -->)?/g, (_, name: string) => parts[name]);
}
