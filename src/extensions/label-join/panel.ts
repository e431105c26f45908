import type { Panel, PanelText } from '../../training/monitoring/panel.js';
import type { JoinFigures } from './figures.js';

const MIN_SILENT_SECONDS_SHOWN = 10;

/** Shows how many examples wait for their outcomes. A join of files has none, and so has no tile. */
export function joinPanel(figures: JoinFigures | undefined): Panel | undefined {
  const { waiting, stalls = [] } = figures ?? {};
  if (!waiting) return undefined;
  const silentSeconds = Math.max(0, ...stalls.map((stall) => stall.silentSeconds));
  const note: PanelText =
    silentSeconds < MIN_SILENT_SECONDS_SHOWN
      ? 'for their outcomes'
      : ['for outcomes, silent for ', { format: 'duration', value: silentSeconds }];
  return {
    tiles: [{ about: 'source', label: 'Waiting', figure: { format: 'compact', value: waiting.examples }, note }],
  };
}
