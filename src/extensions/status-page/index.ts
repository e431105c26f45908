import type { Extension } from '../../training/interfaces/extension.js';
import type { PipelineView } from '../../training/monitoring/view.js';

/**
 * The page at `/`, with charts, the model's strongest features and a form for trying a prediction. The page of `--report`
 * is made from the same parts.
 */
export const statusPage: Extension = {
  kind: 'extension',
  name: 'status-page',
  isEnabled: () => true,
  async addAdminRoutes(app, { name, serving, trainer, health }) {
    const { addStatusPage } = await import('./routes.js');
    addStatusPage(app, { name, serving, trainer: trainer as PipelineView | undefined, health });
  },
  async renderReport(report) {
    const { renderReport } = await import('./standalone.js');
    return renderReport(report);
  },
};
