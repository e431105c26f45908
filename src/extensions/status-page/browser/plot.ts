import { Chart, Filler, Legend, LinearScale, LineController, LineElement, PointElement, Tooltip } from 'chart.js';
import { find } from './dom.js';
import { timeOfDay } from './format.js';

Chart.register(Filler, Legend, LinearScale, LineController, LineElement, PointElement, Tooltip);

type Format = (value: number) => string;

export interface Series {
  label: string;
  /** NaN leaves a gap. */
  points: { x: number; y: number }[];
  /** A guide is a dashed reference line. */
  appearance?: 'area' | 'dots' | 'guide';
  /** Gives the series its own axis, on the right. */
  format?: Format;
}

export interface Axis {
  format: Format;
  title?: string;
  min?: number;
  max?: number;
  /** The axis reaches at least this far. */
  suggestedMax?: number;
}

/** Seconds between the marks of a time axis. */
const TIME_STEPS = [2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];
const PIXELS_PER_MARK = 85;
const COLORS = ['first', 'second', 'third', 'fourth', 'fifth'];
const DASHES = [[], [8, 3], [2, 2]];

function timeMarks(min: number, max: number, width: number): number[] {
  const step = 1000 * (TIME_STEPS.find((seconds) => (max - min) / 1000 / seconds <= width / PIXELS_PER_MARK) ?? 86_400);
  const zone = 60_000 * new Date(min).getTimezoneOffset();
  const marks: number[] = [];
  for (let time = Math.ceil((min - zone) / step) * step + zone; time <= max; time += step) marks.push(time);
  return marks;
}

/** A point between two gaps has no line to show it. */
const isAlone = (points: Series['points'], index: number): boolean =>
  !Number.isFinite(points[index - 1]?.y) && !Number.isFinite(points[index + 1]?.y);

function describeEnd({ label, points }: Series, format: Format): string {
  const last = points.findLast(({ y }) => Number.isFinite(y));
  if (!last) return `${label} has no points`;
  return last === points.at(-1)
    ? `${label} ends at ${format(last.y)}`
    : `${label} stopped at ${format(last.y)}, at ${timeOfDay(last.x)}`;
}

const charts = new Map<string, Chart<'line'>>();

/** Draws into a card's canvas. An x axis without a format shows time. */
export function plot(id: string, series: Series[], x: Partial<Axis>, y: Axis): void {
  const canvas = find<HTMLCanvasElement>(`#${id} canvas`);
  const style = getComputedStyle(document.body);
  const color = (name: string): string => style.getPropertyValue(`--${name}`).trim();
  Chart.defaults.color = color('muted');
  Chart.defaults.font = { ...Chart.defaults.font, family: style.fontFamily, size: 11 };
  const scaleOf = ({ format, title, min, max, suggestedMax }: Axis) => ({
    type: 'linear' as const,
    min,
    max,
    suggestedMax: suggestedMax,
    title: { display: title !== undefined, text: title, padding: 0, color: color('muted') },
    grid: { color: color('line'), drawTicks: false },
    border: { display: false },
    ticks: {
      color: color('muted'),
      padding: 6,
      maxTicksLimit: 6,
      maxRotation: 0,
      callback: (value: string | number) => format(Number(value)),
    },
  });
  const marks = x.format ? undefined : timeMarks(x.min ?? 0, x.max ?? 0, find(`#${id}`).clientWidth - 60);
  const xFormat =
    x.format ??
    ((time) =>
      timeOfDay(
        time,
        marks?.some((mark) => mark % 60_000 !== 0),
      ));
  const right = series.find(({ format }) => format)?.format;
  const shown = series.filter(({ appearance }) => appearance !== 'guide');

  const chart = charts.get(id) ?? new Chart<'line'>(canvas, { type: 'line', data: { datasets: [] } });
  charts.set(id, chart);
  chart.options = {
    animation: false,
    maintainAspectRatio: false,
    interaction: { mode: 'nearest', axis: 'x', intersect: false },
    scales: {
      x: {
        ...scaleOf({ ...x, format: xFormat }),
        afterBuildTicks: (scale) => {
          if (marks) scale.ticks = marks.map((value) => ({ value }));
        },
      },
      y: scaleOf(y),
      ...(right && { right: { ...scaleOf({ format: right, min: 0 }), position: 'right', grid: { display: false } } }),
    },
    plugins: {
      legend: {
        display: shown.length > 1,
        align: 'end',
        onClick: () => {},
        labels: { boxWidth: 12, boxHeight: 1, color: color('muted'), filter: ({ text }) => text !== '' },
      },
      tooltip: {
        displayColors: false,
        filter: ({ datasetIndex }) => series[datasetIndex].appearance !== 'guide',
        callbacks: {
          title: ([item]) =>
            item && (x.format ? `${x.title}: ${x.format(item.parsed.x ?? 0)}` : timeOfDay(item.parsed.x ?? 0)),
          label: ({ datasetIndex, parsed }) =>
            `${series[datasetIndex].label}: ${(series[datasetIndex].format ?? y.format)(parsed.y ?? 0)}`,
        },
      },
    },
  };
  chart.data.datasets = series.map(({ label, points, appearance, format }, index) => {
    const line = color(appearance === 'guide' ? 'muted' : COLORS[index % COLORS.length]);
    return {
      label,
      data: points,
      yAxisID: format ? 'right' : 'y',
      clip: 4,
      borderColor: line,
      pointBackgroundColor: line,
      backgroundColor: `${line}1c`,
      fill: appearance === 'area' && 'start',
      borderWidth: appearance === 'guide' ? 1 : 2,
      borderDash: appearance === 'guide' ? [4, 4] : DASHES[Math.floor(index / COLORS.length) % DASHES.length],
      pointRadius: points.map((_, index) => (appearance === 'dots' || isAlone(points, index) ? 2.5 : 0)),
    };
  });
  chart.update();
  const latest = shown.map((one) => describeEnd(one, one.format ?? y.format));
  canvas.setAttribute('role', 'img');
  canvas.setAttribute('aria-label', `${shown[0]?.points.length ?? 0} points. ${latest.join('; ')}`);
}
