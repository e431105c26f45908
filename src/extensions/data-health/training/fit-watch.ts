import type { RunContext, RunningExtension } from '../../../training/interfaces/run-context.js';
import { PROFILE_SECTION, TrainingProfile } from '../profile/training-profile.js';
import { hasBacklog } from './backlog.js';
import { Sampler } from './sampler.js';

/** Profiles the records of each fit of a solver. The profile becomes a section of the fitted model. */
export function watchFits({ view, log, latestFit }: RunContext): RunningExtension {
  return {
    learnedModel: () => latestFit?.()?.model,
    watchFit(spec, decoders) {
      const profile = new TrainingProfile();
      profile.state = { isBehind: hasBacklog(view) };
      const sampler = new Sampler({
        expectedRecords: view.refit?.windowExamples ?? view.source?.expectedRecords,
        isStream: false,
        log,
        onPart: (part) => profile.add(part),
      });
      sampler.use(spec, decoders);
      return {
        observe(records) {
          const sample = sampler.draw(records);
          if (sample) sampler.add(sample);
        },
        async sections(): Promise<Record<string, Uint8Array[]>> {
          await sampler.flush();
          return profile.recent.length > 0 ? { [PROFILE_SECTION]: [profile.encode()] } : {};
        },
      };
    },
  };
}
