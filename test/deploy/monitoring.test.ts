import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import ms from 'ms';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { buildDashboard } from '../../deploy/grafana/dashboard.mjs';
import { scratch, succeed } from '../support/cli.js';
import { readPage } from '../support/docs.js';
import { needs } from '../support/needs.js';
import { deployed } from './machines.js';

const PLACES = ['.', 'compose', 'kubernetes'];
const CASES = join(import.meta.dirname, 'alerts.test.yml');
const read = (path) => parse(readFileSync(path, 'utf8'));
const alerts = read(deployed('alerts.yml')).groups.flatMap(({ rules }) => rules.filter(({ alert }) => alert));

test('every alert fires when it should, and not otherwise', async (context) => {
  needs(context, 'promtool');
  await succeed(['test', 'rules', CASES], { program: 'promtool' });
  const checks = read(CASES).tests.flatMap((one) => one.alert_rule_test ?? []);
  const namesWhere = (fires) =>
    new Set(checks.filter((one) => 'exp_alerts' in one === fires).map((one) => one.alertname));
  for (const fires of [true, false]) expect(namesWhere(fires)).toEqual(new Set(alerts.map(({ alert }) => alert)));
});

test('the runbook has an entry for each alert, and no other', () => {
  const entries = [...readPage('runbook.md').matchAll(/^### (\w+)$/gm)].map(([, name]) => name);
  expect(entries).toEqual(alerts.map(({ alert }) => alert));
  for (const { alert, annotations } of alerts)
    expect(annotations.runbook).toBe(`docs/runbook.md#${alert.toLowerCase()}`);
});

test.for(PLACES)('the scrape configuration in deploy/%s is valid', async (place, context) => {
  needs(context, 'promtool');
  const folder = scratch();
  copyFileSync(deployed('alerts.yml'), folder('alerts.yml'));
  copyFileSync(deployed(place, 'prometheus.yml'), folder('prometheus.yml'));
  expect(await succeed(['check', 'config', folder('prometheus.yml')], { program: 'promtool' })).toMatch(
    /\d+ rules found/,
  );
});

test('Grafana takes its rates over at least four scrapes, wherever Freshet is deployed', () => {
  const [{ jsonData }] = read(deployed('grafana/provisioning/datasources/prometheus.yaml')).datasources;
  const intervals = PLACES.map((place) => read(deployed(place, 'prometheus.yml')).global.scrape_interval);
  intervals.push(read(deployed('chart/values.yaml')).monitoring.interval);
  expect(ms(jsonData.timeInterval)).toBeGreaterThanOrEqual(Math.max(...intervals.map((interval) => ms(interval))));
});

test('the committed dashboard is what its source gives', () => {
  const committed = JSON.parse(readFileSync(deployed('grafana/dashboards/freshet.json'), 'utf8'));
  expect(committed, 'run "npm run generate"').toEqual(JSON.parse(buildDashboard()));
});
