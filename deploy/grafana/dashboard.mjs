// The dashboard's source. `npm run generate` writes it to dashboards/freshet.json.
import { writeFileSync } from 'node:fs';
import * as common from '@grafana/grafana-foundation-sdk/common';
import * as grafana from '@grafana/grafana-foundation-sdk/dashboard';
import { DataqueryBuilder } from '@grafana/grafana-foundation-sdk/prometheus';
import { PanelBuilder as StatBuilder } from '@grafana/grafana-foundation-sdk/stat';
import { PanelBuilder as ChartBuilder } from '@grafana/grafana-foundation-sdk/timeseries';

const DATASOURCE = { type: 'prometheus', uid: '$datasource' };

const series = (name, ...labels) => `${name}{${['pipeline="$pipeline"', ...labels].join(',')}}`;
const own = (name, ...labels) => series(`freshet_${name}`, ...labels);
const rate = (selector) => `rate(${selector}[$__rate_interval])`;
const total = (name) => `sum(${rate(own(name))})`;
const p99 = (name, by = '') =>
  `histogram_quantile(0.99, sum by (le${by && `, ${by}`}) (${rate(own(`${name}_bucket`))}))`;
/* Every trainer reports the cluster's and the shards' figures, so these take the largest, and never a sum. */
const cluster = (figure) => `max(${own(`rolling_${figure}`, 'scope="cluster"', 'role!="challenger"')})`;
const byModel = (selector, legend = '') => ({ [`{{model}}${legend}`]: `max by (model) (${selector})` });
const byResult = (name) => ({ '{{result}}': `sum by (result) (${rate(own(name))})` });
const topColumns = (series) => `topk(10, max by (column) (${series}))`;
const byShard = (expression) => ({ 'shard {{shard}}': `max by (shard) (${expression})` });

const withHeldOut = (figure) => ({ stream: cluster(figure), 'held out': `max(${own(`held_out_${figure}`)})` });
const byValue = (figure) => ({ '{{column}} = {{value}}': `max by (column, value) (${own(`slice_${figure}`)})` });
const byShare = (figure) => ({
  'top {{share}}': `max by (share) (${own(`rolling_top_${figure}`, 'scope="cluster"', 'role!="challenger"')})`,
});
const bySide = (figure) => ({ '{{side}}': `max by (side) (${own(`baseline_${figure}`, 'span="rolling"')})` });
const overAll = (name) => `max(${own(`baseline_${name}`, 'span="cumulative"')})`;
const withInterval = (name) => ({
  difference: overAll(name),
  low: overAll(`${name}_low`),
  high: overAll(`${name}_high`),
});
const LAG = `max by (topic, partition) (${own('consumer_lag_records')})`;
const CHECKPOINT_AGE = `time() - ${own('checkpoint_timestamp_seconds')}`;

/** Title, unit and query. */
const HEADLINES = [
  ['Rolling AUC', 'none', cluster('auc')],
  ['Predicted over observed', 'none', cluster('calibration_ratio')],
  ['Examples a second', 'short', total('examples_total')],
  ['Lag in records', 'short', `sum(${LAG})`],
  ['Trainers ready', 'none', `sum(${own('ready')})`],
  ['Oldest checkpoint', 's', `max(${CHECKPOINT_AGE})`],
];

/** For each row, its charts: title, unit, the query of each legend, and a description. */
const ROWS = {
  Quality: [
    [
      'AUC',
      'none',
      withHeldOut('auc'),
      'Each example is scored before it is learned. "held out" needs evaluation.heldOut.',
    ],
    ['Log loss', 'none', withHeldOut('logloss')],
    ['Calibration', 'none', withHeldOut('calibration_ratio'), 'Predicted over observed rate; 1 is right.'],
    ['RMSE', 'none', withHeldOut('rmse'), 'The main figure for squared loss.'],
    ['Deviance', 'none', withHeldOut('deviance'), 'The main figure for poisson and tweedie loss.'],
    ['Pinball loss', 'none', withHeldOut('pinball_loss'), 'The main figure for quantile loss.'],
    ['Coverage', 'none', withHeldOut('coverage_ratio'), 'Labels up to their prediction; model.quantile is right.'],
    ['Average precision', 'none', withHeldOut('average_precision'), 'The main figure for a rare label.'],
    ['Precision in the top shares', 'percentunit', byShare('precision_ratio'), 'Needs evaluation.top.'],
    ['Recall in the top shares', 'percentunit', byShare('recall_ratio'), 'Needs evaluation.top.'],
    ['Thresholds of the top shares', 'none', byShare('threshold'), 'Needs evaluation.top.'],
    ['AUC by value', 'none', byValue('auc'), 'Needs evaluation.by.'],
    ['Log loss by value', 'none', byValue('logloss'), 'Needs evaluation.by.'],
    ['Calibration by value', 'none', byValue('calibration_ratio'), 'Needs evaluation.by.'],
  ],
  Baseline: [
    [
      'AUC beside the baseline',
      'none',
      bySide('auc'),
      'On the same latest examples. This row needs evaluation.baseline.',
    ],
    ['Average precision beside the baseline', 'none', bySide('average_precision')],
    [
      'Log loss beside the baseline',
      'none',
      bySide('logloss'),
      'The baseline has one only if its scores are probabilities.',
    ],
    [
      'Loss less the baseline’s',
      'none',
      withInterval('loss_difference'),
      'Over all examples. The model is significantly better once the high end is below 0.',
    ],
    ['AUC less the baseline’s', 'none', withInterval('auc_difference'), 'Over all examples. Above 0, the model leads.'],
    [
      'Examples without a baseline score',
      'short',
      { 'in the window': `max(${own('baseline_missing_examples', 'span="rolling"')})` },
      'They are left out of both sides.',
    ],
  ],
  Challengers: [
    ['Log loss by model', 'none', byModel(own('rolling_logloss', 'scope="cluster"'))],
    ['AUC by model', 'none', byModel(own('rolling_auc', 'scope="cluster"'))],
    [
      'Loss less the champion’s',
      'none',
      {
        ...byModel(own('loss_difference')),
        ...byModel(own('loss_difference_low'), ', low'),
        ...byModel(own('loss_difference_high'), ', high'),
      },
      'On the same examples. A challenger is significantly better once its high end is below 0. Needs challengers.',
    ],
    ['Champion', 'none', byModel(own('model_champion')), '1 for the model that callers get.'],
    ['Examples compared', 'short', byModel(own('compared_examples')), 'Since the last promotion.'],
    ['Keys by model', 'short', byModel(own('model_keys'))],
  ],
  Guard: [
    [
      'Holds and broken bounds',
      'none',
      { holding: `sum(${own('guard_holding')})`, 'bound broken': `sum(${own('guard_breached')})` },
      'Trainers that serve their last good snapshot, and those whose figures are beyond a bound. Needs guard.',
    ],
    [
      'Loss that the guard judges',
      'none',
      { '{{instance}}': own('guard_loss'), '{{instance}}, usual': own('guard_usual_loss') },
      'guard.maxLossRise is measured from the usual level. Needs a bound.',
    ],
    [
      'Age of the good snapshot',
      's',
      { '{{instance}}': `time() - ${own('guard_snapshot_timestamp_seconds')}` },
      'How stale callers’ model is during a hold. Absent while the guard is unarmed.',
    ],
    [
      'Drifts',
      'short',
      { '{{instance}}': `increase(${own('drifts_total')}[5m])` },
      'Lasting rises of the loss that the detector has found in five minutes.',
    ],
  ],
  Input: [
    ['Examples a second', 'short', { learned: total('examples_total'), replayed: total('replayed_examples_total') }],
    ['Lag in records', 'short', { '{{topic}}/{{partition}}': LAG }, 'Offsets that not every shard has applied.'],
    ['Age of events when learned', 's', { oldest: `max(${own('event_time_lag_seconds')})` }],
    [
      'Rejected records a second',
      'short',
      { '{{reason}}': `sum by (reason) (${rate(own('rejected_records_total'))})` },
    ],
    [
      'Columns most often missing',
      'percentunit',
      { '{{column}}': `topk(10, max by (column) (${own('column_missing_ratio')}))` },
    ],
    [
      'Interruptions',
      'short',
      { all: `sum(increase(${own('interruptions_total')}[5m]))` },
      'Rebalances and outages in five minutes.',
    ],
  ],
  'Data health': [
    [
      'Columns in which requests differ',
      'short',
      { '{{column}}: {{reason}}': `sum by (column, reason) (${own('request_column_differs')})` },
      'The servers that report each difference from training. It is empty while all is well.',
    ],
    [
      'Missing more often in requests',
      'percentunit',
      { '{{column}}': topColumns(`${own('request_column_missing_ratio')} - ${own('column_missing_ratio')}`) },
      'The share of requests without a value, minus that of training.',
    ],
    [
      'Unseen more often in requests',
      'percentunit',
      { '{{column}}': topColumns(`${own('request_column_unseen_ratio')} - ${own('column_unseen_ratio')}`) },
      'The share of the requests’ values that training did not have, minus the share that is new in training.',
    ],
    [
      'Distance of requests from training',
      'short',
      { '{{column}}': topColumns(own('request_column_distance')) },
      'From 0 for the same distribution to 1 for nothing in common.',
    ],
    [
      'Distance of recent training from earlier',
      'short',
      { '{{column}}': topColumns(own('column_distance')) },
      'From 0 for the same distribution to 1 for nothing in common.',
    ],
  ],
  'Label join': [
    ['Examples released a second', 'short', byResult('join_examples_total'), 'This row needs outcomes.'],
    ['Outcomes a second', 'short', byResult('join_outcomes_total'), 'Many late ones call for a longer outcomes.wait.'],
    [
      'Wait for outcomes',
      's',
      { overdue: `max(${own('join_overdue_seconds')})`, silent: `max(${own('join_silent_seconds')})` },
      'How far examples are past their window, and how long the outcomes’ time has stood still.',
    ],
    ['Waiting examples', 'short', { all: `sum(${own('join_waiting_examples')})` }],
    [
      'Room taken by the join',
      'bytes',
      {
        'examples, {{place}}': `sum by (place) (${own('join_waiting_bytes')})`,
        outcomes: `sum(${own('join_outcome_bytes')})`,
      },
    ],
    [
      'Outcomes not read yet',
      'short',
      { '{{topic}}/{{partition}}': `max by (topic, partition) (${own('join_outcome_lag_records')})` },
    ],
  ],
  Shards: [
    ['Keys', 'short', byShard(own('shard_keys'))],
    ['Table size', 'bytes', byShard(own('shard_bytes'))],
    [
      'Keys dropped a second',
      'short',
      byShard(`${rate(own('shard_keys_evicted_total'))} + ${rate(own('shard_keys_expired_total'))}`),
    ],
    ['Checkpoint age', 's', byShard(CHECKPOINT_AGE), 'It also grows while there is nothing to learn.'],
    ['Pull and push, p99', 's', { pull: p99('pull_duration_seconds'), push: p99('push_duration_seconds') }],
    ['Shards that predictions lack', 'none', { missing: `max(${own('serving_missing_shards')})` }],
  ],
  Predictions: [
    ['Requests a second', 'reqps', { '{{outcome}}': `sum by (outcome) (${rate(own('serving_requests_total'))})` }],
    ['Latency, p99', 's', { '{{transport}}': p99('serving_duration_seconds', 'transport') }],
    [
      'Age of the served file',
      's',
      { '{{instance}}': own('serving_model_age_seconds') },
      'Only where a model file is served.',
    ],
  ],
  Processes: [
    [
      'Busy share of workers',
      'percentunit',
      { '{{instance}}': `avg by (instance) (${rate(own('worker_busy_seconds_total'))})` },
    ],
    ['Cores', 'none', { '{{instance}}': rate(series('process_cpu_seconds_total')) }],
    ['Resident memory', 'bytes', { '{{instance}}': series('process_resident_memory_bytes') }],
  ],
};

const query = (expression, at) => new DataqueryBuilder().refId('ABCDEF'[at]).datasource(DATASOURCE).expr(expression);

const headline = ([title, unit, expression]) =>
  new StatBuilder()
    .title(title)
    .unit(unit)
    .datasource(DATASOURCE)
    .span(4)
    .height(4)
    .colorMode(common.BigValueColorMode.None)
    .reduceOptions(new common.ReduceDataOptionsBuilder().calcs(['lastNotNull']))
    .withTarget(query(expression, 0).instant());

const chart = ([title, unit, queries, description = '']) =>
  new ChartBuilder()
    .title(title)
    .description(description)
    .unit(unit)
    .datasource(DATASOURCE)
    .span(8)
    .height(8)
    .legend(new common.VizLegendOptionsBuilder().showLegend(true).placement(common.LegendPlacement.Bottom))
    .tooltip(new common.VizTooltipOptionsBuilder().mode(common.TooltipDisplayMode.Multi))
    .targets(Object.entries(queries).map(([legend, text], at) => query(text, at).range().legendFormat(legend)));

export function buildDashboard() {
  const dashboard = new grafana.DashboardBuilder('Freshet')
    .uid('freshet')
    .tags(['freshet'])
    .refresh('10s')
    .time({ from: 'now-30m', to: 'now' })
    .tooltip(grafana.DashboardCursorSync.Crosshair)
    .withVariable(new grafana.DatasourceVariableBuilder('datasource').label('Data source').type('prometheus'))
    .withVariable(
      new grafana.QueryVariableBuilder('pipeline')
        .label('Pipeline')
        .datasource(DATASOURCE)
        .query('label_values(freshet_serving_ready, pipeline)')
        .refresh(grafana.VariableRefresh.OnTimeRangeChanged),
    );
  let id = 0;
  for (const one of HEADLINES) dashboard.withPanel(headline(one).id(++id));
  for (const [title, charts] of Object.entries(ROWS)) {
    dashboard.withRow(new grafana.RowBuilder(title).id(++id));
    for (const one of charts) dashboard.withPanel(chart(one).id(++id));
  }
  return JSON.stringify(dashboard.build(), null, 2);
}

if (process.argv[1] === import.meta.filename)
  writeFileSync(new URL('dashboards/freshet.json', import.meta.url), `${buildDashboard()}\n`);
