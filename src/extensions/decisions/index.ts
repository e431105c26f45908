import { connectionFor } from '../../kafka/pipeline.js';
import { rightsToWrite } from '../../kafka/rights/required-rights.js';
import { externalLabelsOf } from '../../learning/inference/external-labels.js';
import type { Extension } from '../../training/interfaces/extension.js';
import { decisionSettingsOf, readsOwnLog } from './config.js';
import { settings } from './settings.js';

/** Explores among candidates, logs each choice, and estimates from that log what another model would have earned. */
export const decisions: Extension = {
  kind: 'extension',
  name: 'decisions',
  settings,
  // The source of any join may be a log that another pipeline writes.
  isEnabled: (config) => decisionSettingsOf(config).log !== undefined || externalLabelsOf(config) !== undefined,
  kafkaRights(config) {
    const { log } = decisionSettingsOf(config);
    return log?.topic ? rightsToWrite(connectionFor(log, config), log.topic) : [];
  },
  async openChooser(config, log) {
    const own = decisionSettingsOf(config);
    return own.explore || own.log ? (await import('./choosing/decider.js')).openDecider(config, log) : undefined;
  },
  async wrapSource(open, context) {
    const { config, log, isDryRun } = context;
    // A new loop has no log until its first decision, and a source topic must exist.
    if (readsOwnLog(config) && !isDryRun) await (await import('./log/topic.js')).createLogTopic(config, log);
    return (await import('./retries/source.js')).withoutRetries(await open(context), context);
  },
  evaluateFiles: async (job) => (await import('./off-policy/evaluate.js')).evaluateLog(job),
};
