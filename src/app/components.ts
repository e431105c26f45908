import { registerComponents } from '../base/components.js';
import { files } from '../connectors/files/index.js';
import { kafkaTopics } from '../connectors/kafka/index.js';
import { simulator } from '../connectors/simulator/index.js';
import { backfill } from '../extensions/backfill/index.js';
import { challengers } from '../extensions/challengers/index.js';
import { dataHealth } from '../extensions/data-health/index.js';
import { decisions } from '../extensions/decisions/index.js';
import { guard } from '../extensions/guard/index.js';
import { history } from '../extensions/history/index.js';
import { labelJoin } from '../extensions/label-join/index.js';
import { publishing } from '../extensions/publishing/index.js';
import { statusPage } from '../extensions/status-page/index.js';
import { darlin } from '../models/darlin/index.js';
import { deep } from '../models/deep/index.js';
import { factorizationMachines } from '../models/factorization/index.js';
import { gbdt } from '../models/gbdt/index.js';
import { linear } from '../models/linear/index.js';
import { userModule } from '../models/module/index.js';
import { nomad } from '../models/nomad/index.js';
import { adagrad } from '../optimizers/adagrad/index.js';
import { auto } from '../optimizers/auto/index.js';
import { ftrl } from '../optimizers/ftrl/index.js';
import { sgd } from '../optimizers/sgd/index.js';

/** Every component. The first model type and the first optimiser are the defaults. The second optimiser stands in for the first. */
registerComponents([
  linear,
  ...factorizationMachines,
  deep,
  userModule,
  darlin,
  nomad,
  gbdt,

  auto,
  ftrl,
  adagrad,
  sgd,

  kafkaTopics,
  files,
  simulator,

  // Extensions start, and conclude, in this order. The guard can make a snapshot answer in place of the
  // live model, so it starts before the extensions that check for that.
  backfill,
  decisions,
  labelJoin,
  history,
  guard,
  challengers,
  dataHealth,
  publishing,
  statusPage,
]);

/** The schema requires a source. A command that reads no records passes this one, which is never opened. */
export function placeholderSource(): Record<string, object> {
  return { [simulator.name]: {} };
}
