import { afterAll, expect, onTestFinished } from 'vitest';
import { PROBLEM_TITLES } from '../../../src/base/health.js';
import { launchBrowser } from '../../support/browser.js';
import { until } from '../../support/cli.js';

export const SOON = { timeout: 30_000 };

let browser: ReturnType<typeof launchBrowser> | undefined;
afterAll(async () => (await browser)?.close());

/** Opens a page, and notes each error in its console and each request that leaves its server. */
export async function open(url, options = {}) {
  browser ??= launchBrowser();
  const page = await (await browser).newPage(options);
  onTestFinished(() => page.close());
  const problems = [];
  page.on('pageerror', ({ message }) => problems.push(message));
  page.on('console', (line) => line.type() === 'error' && problems.push(line.text()));
  page.on('request', (request) => request.url().startsWith(url) || problems.push(request.url()));
  const response = await page.goto(url);
  return Object.assign(page, {
    problems,
    policy: response.headers()['content-security-policy'],
    shows: (selector) => expect.poll(() => page.innerText(selector), SOON),
    cards: () => page.locator('.card:visible h2').allInnerTexts(),
    tile: (label) => expect.poll(() => page.locator('.tile', { hasText: label }).first().innerText(), SOON),
    /** Waits until the state and the notices match the health report of `/v1/status`, with this problem first. */
    async agreesOn(code) {
      const isAgreed = async () => {
        const { health } = await (await fetch(`${url}v1/status`)).json();
        expect(health.problems[0]?.code).toBe(code);
        expect(await page.innerText('#state')).toBe(PROBLEM_TITLES[code]);
        expect(await page.locator('.remedy').allInnerTexts()).toEqual(health.problems.map(({ remedy }) => remedy));
        expect(await page.innerText('#notice')).toContain(
          new Date(health.problems[0].since).toLocaleTimeString('en-GB'),
        );
        return true;
      };
      await until(`the page to show ${code}`, isAgreed);
    },
    /** Every column is in sight, from a wide screen to the narrowest. */
    async fitsEveryScreen() {
      const overflows = () =>
        [document.documentElement, ...document.querySelectorAll('.rows, .tile')]
          .filter(({ scrollWidth, clientWidth }) => scrollWidth > clientWidth)
          .map((one) => one.closest('[id]')?.id ?? 'the page');
      for (const width of [340, 390, 768, 1280]) {
        await page.setViewportSize({ width, height: 800 });
        await expect.poll(() => page.evaluate(overflows), SOON).toEqual([]);
      }
    },
    async predict(text) {
      await page.fill('#record', text);
      await page.click('#try button');
    },
  });
}
