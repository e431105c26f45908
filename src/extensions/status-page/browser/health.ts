import { type Health, PROBLEM_TITLES } from '../../../base/health.js';
import type { PageReport } from '../report.js';
import { element, fill, find } from './dom.js';
import { age, dateTime } from './format.js';

/* The state and the notices come only from the health report, so they agree with /readyz and /v1/status. */

type Tone = 'good' | 'warn' | 'bad';

interface Notice {
  title: string;
  tone: Tone;
  /** When the problem began, formatted. */
  since?: string;
  cause: string;
  remedy: string;
}

const STATES: Record<NonNullable<Health['learning']> | 'serving', [state: string, tone: Tone]> = {
  learning: ['Learning', 'good'],
  idle: ['Idle', 'warn'],
  paused: ['Paused', 'warn'],
  stopped: ['Stopped', 'bad'],
  serving: ['Serving', 'good'],
};

const PREDICTION_SOURCES: Record<Health['serving'], string> = {
  live: 'Predictions come from the live model.',
  file: 'Predictions come from the model file.',
  snapshot: 'Predictions come from the last good snapshot.',
  none: 'Predictions are refused.',
};

function showState(state: string, tone: Tone): void {
  find('#state').className = `pill ${tone}`;
  fill(find('#state'), state);
}

/** A notice holds no figure that changes by the second, since a screen reader reads it out at each change. */
function showNotices(notices: Notice[]): void {
  const draw = ({ title, tone, since, cause, remedy }: Notice): HTMLElement =>
    element(
      'div',
      `notice ${tone}`,
      element('p', '', element('strong', '', title), since ? element('span', 'note', ` since ${since}`) : ''),
      element('p', 'cause', cause),
      element('p', 'remedy', remedy),
    );
  find('#notice').hidden = notices.length === 0;
  fill(find('#notice'), ...notices.map(draw));
}

/** Says what still works, and how old the figures are. The text is empty while all is well. */
function describeSituation({ health, isStale, rolling, now }: PageReport): string {
  const sentences: string[] = [];
  if (health.learning === 'stopped') sentences.push('Learning has stopped.');
  if (health.problems.length > 0) sentences.push(PREDICTION_SOURCES[health.serving]);
  if (isStale && health.lastExampleAt) {
    const time = Date.parse(health.lastExampleAt);
    sentences.push(`The last example was learned at ${dateTime(time, now.time)}, ${age(time, now.time)} ago.`);
    if (rolling) sentences.push('The grey figures date from then.');
  } else if (isStale && rolling) sentences.push('The grey figures date from before this process started.');
  return sentences.join(' ');
}

function showSituation(text: string): void {
  find('#standing').hidden = text === '';
  fill(find('#standing'), text);
}

export function drawHealth(report: PageReport): void {
  const { health, isStale, now } = report;
  const notices = health.problems.map(
    ({ code, severity, since, cause, remedy }): Notice => ({
      title: PROBLEM_TITLES[code],
      tone: severity === 'error' ? 'bad' : 'warn',
      since: dateTime(Date.parse(since), now.time),
      cause,
      remedy,
    }),
  );
  const [worst] = notices;
  if (worst) showState(worst.title, worst.tone);
  else showState(...STATES[health.learning ?? 'serving']);
  showNotices(notices);
  showSituation(describeSituation(report));
  document.body.className = isStale ? 'stale' : '';
}

/** `lastAnswerAt` is the time of the figures that are still shown. */
export function drawDisconnection(cause: string, lastAnswerAt: number | undefined): void {
  const title = 'Disconnected';
  const figures = lastAnswerAt === undefined ? '' : `These figures are from ${dateTime(lastAnswerAt, Date.now())}. `;
  showState(title, 'bad');
  showNotices([{ title, tone: 'bad', cause, remedy: `${figures}The page keeps trying.` }]);
  showSituation('');
  document.body.classList.add('disconnected');
}
