import { usageError } from '../../base/errors.js';
import type { Connector } from '../../training/interfaces/connector.js';
import type { PipelineConfig } from '../../training/settings/pipeline.js';
import type { SimulationConfig } from './settings.js';
import { settings } from './settings.js';

const simulationOf = ({ source }: PipelineConfig): SimulationConfig => source.simulate as SimulationConfig;
const seedOf = (config: PipelineConfig): number => simulationOf(config).seed ?? config.seed;

export const simulator: Connector = {
  kind: 'connector',
  name: 'simulate',
  settings,
  traits: (config) => ({ hasEnd: simulationOf(config).examples !== undefined, generatedFrom: simulationOf(config) }),
  async open({ config }) {
    const { SimulatorSource } = await import('./source.js');
    return new SimulatorSource(simulationOf(config), seedOf(config));
  },
  async generate(config, wantedFormat) {
    const { ClickModel, SIMULATED_FORMATS } = await import('./click-model.js');
    const format = SIMULATED_FORMATS.find((known) => known === wantedFormat);
    if (!format) throw usageError(`The simulator writes ${SIMULATED_FORMATS.join(', ')}. Set --format to one.`);
    const { rate, examples } = simulationOf(config);
    const model = new ClickModel(simulationOf(config), seedOf(config), format);
    return { header: model.header, lineBytes: model.lineBytes, lines: model.lines.bind(model), rate, examples };
  },
};
