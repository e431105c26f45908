const NONE = '–';

function formatter(options: Intl.NumberFormatOptions): (value: number | undefined) => string {
  const { format } = new Intl.NumberFormat('en', options);
  return (value) => (value === undefined ? NONE : format(value));
}

export const count = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: 'compact', maximumSignificantDigits: 3 });
export const precise = formatter({ minimumSignificantDigits: 4, maximumSignificantDigits: 4 });
export const plain = formatter({ maximumSignificantDigits: 5 });
export const signed = formatter({
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
  signDisplay: 'exceptZero',
});
export const percent = formatter({ style: 'percent', maximumSignificantDigits: 3 });

export const counted = (number: number | undefined, noun: string): string =>
  `${count(number)} ${noun}${number === 1 ? '' : 's'}`;

export function size(bytes: number | undefined): string {
  if (bytes === undefined) return NONE;
  return bytes < 2 ** 20 ? `${count(bytes / 1024)} KB` : `${(bytes / 2 ** 20).toFixed(1)} MB`;
}

export function duration(seconds: number | undefined): string {
  if (seconds === undefined) return NONE;
  if (seconds < 1) return `${count(1000 * Math.max(0, seconds))} ms`;
  if (seconds < 120) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  if (seconds < 7200) return `${count(seconds / 60)} min`;
  return seconds < 172_800 ? `${count(seconds / 3600)} h` : `${count(seconds / 86_400)} days`;
}

/** Formats the time since `then`, as at least one second. */
export const age = (then: number, now: number): string => duration(Math.max(1, Math.round((now - then) / 1000)));

export const timeOfDay = (time: number, hasSeconds = true): string =>
  new Date(time).toLocaleTimeString('en-GB', { timeStyle: hasSeconds ? 'medium' : 'short' });

/** Formats a time of day, with its date unless that is today. */
export function dateTime(time: number, now: number): string {
  const day = (at: number): string => new Date(at).toLocaleDateString('en-GB', { dateStyle: 'medium' });
  return day(time) === day(now) ? timeOfDay(time) : `${timeOfDay(time)} on ${day(time)}`;
}
