import { readFile } from 'node:fs/promises';
import type { FastifyInstance } from 'fastify';
import { builtFile } from '../../base/package-files.js';
import { Reporter, type ServerView } from './reporter.js';

const FILES = [
  ['/', 'index.html', 'text/html'],
  ['/page/main.js', 'main.js', 'text/javascript'],
  ['/page/style.css', 'style.css', 'text/css'],
  ['/page/icon.svg', 'icon.svg', 'image/svg+xml'],
];

const HEADERS = {
  // With Trusted Types required and none allowed, no text can become markup, even through a mistake in the script.
  'content-security-policy': [
    "default-src 'none'",
    ...['script', 'style', 'img', 'connect'].map((kind) => `${kind}-src 'self'`),
    ...['base-uri', 'form-action', 'frame-ancestors', 'trusted-types'].map((directive) => `${directive} 'none'`),
    "require-trusted-types-for 'script'",
  ].join('; '),
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cache-control': 'no-store',
};

/** Serves the status page at `/`, and starts recording its history. */
export function addStatusPage(app: FastifyInstance, server: ServerView): void {
  const reporter = new Reporter(server);
  app.addHook('onClose', async () => reporter.close());
  for (const [route, file, type] of FILES) {
    app.get(route, async (_, reply) =>
      reply
        .headers(HEADERS)
        .type(`${type}; charset=utf-8`)
        .send(await readFile(builtFile(`browser/status-page/${file}`))),
    );
  }
  app.get<{ Querystring: { after?: string; step?: string } }>('/page/report', async ({ query }, reply) =>
    reply
      .headers(HEADERS)
      .send(await reporter.report(Number(query.after) || 0, query.step === 'minute' ? 'minute' : 'second')),
  );
}
