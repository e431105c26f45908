import { paths } from '../../base/settings/values.js';
import type { ComponentSettings } from '../../training/settings/component-settings.js';

declare module '../../training/settings/pipeline.js' {
  interface SourceSettings {
    files?: string[];
  }
}

export const settings: ComponentSettings = {
  source: paths
    .optional()
    .describe(
      'Files, [folders or globs](s3.md#folders-and-globs), local or on S3, in natural order; `-` is standard input',
    ),
  paths: /^source\.files(\.\d+)?$/,
  rules: ({ source, state }) => [
    [
      source.files?.includes('-') && state.dir,
      'state.dir: standard input cannot be resumed; save it to a file, or drop the state',
    ],
  ],
};
