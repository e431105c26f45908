// `npm run manifests` writes the chart's workloads into this folder, for those who deploy with kubectl alone.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { TOOLS } from '../../test/support/tools.mjs';

export const GENERATED = ['shards.yaml', 'trainers.yaml', 'servers.yaml'];
const HEADER = '# Generated from deploy/chart by "npm run manifests". Change it with a patch in kustomization.yaml.\n';
const VALUES = 'secret.existingName=freshet,secret.separateAdminToken=false';

export function renderManifest(file) {
  const chart = join(import.meta.dirname, '../chart');
  const args = ['template', 'freshet', chart, '--set', VALUES, '--show-only', `templates/${file}`];
  const env = { ...process.env, PATH: `${TOOLS}${delimiter}${process.env.PATH}` };
  const rendered = execFileSync('helm', args, { encoding: 'utf8', env, stdio: 'pipe' })
    .replace(/^# Source: .*\n/gm, '')
    // Kustomize makes the ConfigMaps here, and restarts their pods by its own means.
    .replace(/^ +annotations:\n +checksum\/config: .*\n/gm, '')
    .replace(/\n+(?=\n---)|^---\n/g, '');
  return `${HEADER}${rendered.trimEnd()}\n`;
}

if (process.argv[1] === import.meta.filename)
  for (const file of GENERATED) writeFileSync(join(import.meta.dirname, file), renderManifest(file));
