import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';

/** The Chromium on the path, kept from reaching for anything but the pages that it is given. */
export const launchBrowser = () =>
  chromium.launch({
    executablePath: execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim(),
    args: ['gpu', 'quic', 'background-networking', 'component-update', 'sync']
      .map((part) => `--disable-${part}`)
      .concat('--no-first-run'),
  });
