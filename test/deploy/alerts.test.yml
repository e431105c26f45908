# For "promtool test rules". Series have a sample a minute; the pipeline "a" is in trouble, and any other is not.
rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a lasting fall of the cluster’s AUC, and not a dip, a small fall or one trainer’s
    interval: 1m
    input_series:
      - { series: 'freshet_rolling_auc{pipeline="a",model="a",scope="cluster",instance="1"}', values: 0.78x60 0.74x30 }
      - { series: 'freshet_rolling_auc{pipeline="a",model="a",scope="cluster",instance="2"}', values: 0.78x60 0.74x30 }
      - { series: 'freshet_rolling_auc{pipeline="b",model="b",scope="cluster"}', values: 0.78x60 0.70x5 0.77x25 }
      - { series: 'freshet_rolling_auc{pipeline="b",model="b",scope="process"}', values: 0.85x60 0.60x30 }
    alert_rule_test:
      - { alertname: FreshetAucDropped, eval_time: 70m }
      - alertname: FreshetAucDropped
        eval_time: 80m
        exp_alerts:
          - exp_labels: { pipeline: a, model: a, severity: warning }
            exp_annotations:
              summary: "a: the AUC is 0.040 below its median of the last day"
              runbook: docs/runbook.md#freshetaucdropped

  - name: predictions too high, and then too low
    interval: 1m
    input_series:
      - {
          series: 'freshet_rolling_calibration_ratio{pipeline="a",model="a",scope="cluster"}',
          values: 1.25x20 1x5 0.8x20,
        }
      - { series: 'freshet_rolling_calibration_ratio{pipeline="b",model="b",scope="cluster"}', values: 1.08x25 0.92x25 }
    alert_rule_test:
      - { alertname: FreshetMiscalibrated, eval_time: 10m }
      - { alertname: FreshetMiscalibrated, eval_time: 25m }
      - alertname: FreshetMiscalibrated
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: a, model: a, severity: warning }
            exp_annotations:
              summary: "a: the predicted rate is 1.25 times the observed one"
              runbook: docs/runbook.md#freshetmiscalibrated
      - alertname: FreshetMiscalibrated
        eval_time: 45m
        exp_alerts:
          - exp_labels: { pipeline: a, model: a, severity: warning }
            exp_annotations:
              summary: "a: the predicted rate is 0.80 times the observed one"
              runbook: docs/runbook.md#freshetmiscalibrated

  - name: rejections over all reasons, and not a trickle or an idle topic
    interval: 1m
    input_series:
      - { series: 'freshet_rejected_records_total{pipeline="a",reason="label"}', values: 0+30x20 }
      - { series: 'freshet_rejected_records_total{pipeline="a",reason="malformed"}', values: 0+20x20 }
      - { series: 'freshet_examples_total{pipeline="a"}', values: 0+950x20 }
      - { series: 'freshet_rejected_records_total{pipeline="b",reason="label"}', values: 0+5x20 }
      - { series: 'freshet_examples_total{pipeline="b"}', values: 0+995x20 }
      - { series: 'freshet_rejected_records_total{pipeline="c",reason="label"}', values: 7x20 }
      - { series: 'freshet_examples_total{pipeline="c"}', values: 9x20 }
    alert_rule_test:
      - { alertname: FreshetRejectingRecords, eval_time: 5m }
      - alertname: FreshetRejectingRecords
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: warning }
            exp_annotations:
              summary: "a: 5% of the records are rejected"
              runbook: docs/runbook.md#freshetrejectingrecords

  - name: a column that goes missing, and not one that always was sparse
    interval: 1m
    input_series:
      - { series: 'freshet_column_missing_ratio{pipeline="a",column="site"}', values: 0.1x60 1x30 }
      - { series: 'freshet_column_missing_ratio{pipeline="a",column="coupon"}', values: 0.95x90 }
    alert_rule_test:
      - { alertname: FreshetColumnMissing, eval_time: 70m }
      - alertname: FreshetColumnMissing
        eval_time: 80m
        exp_alerts:
          - exp_labels: { pipeline: a, column: site, severity: warning }
            exp_annotations:
              summary: "a: site is missing from 90% more of the rows than usual"
              runbook: docs/runbook.md#freshetcolumnmissing

  - name: requests that keep differing, once for all servers, and not a passing difference or a large distance
    interval: 1m
    input_series:
      - {
          series: 'freshet_request_column_differs{pipeline="a",instance="s1",column="price",reason="range"}',
          values: 1x30,
        }
      - {
          series: 'freshet_request_column_differs{pipeline="a",instance="s2",column="price",reason="range"}',
          values: 1x30,
        }
      - {
          series: 'freshet_request_column_differs{pipeline="a",instance="s2",column="site",reason="absent"}',
          values: 1x5 stale,
        }
      - { series: 'freshet_request_column_distance{pipeline="a",instance="s1",column="item"}', values: 0.9x30 }
      - series: 'freshet_problem{pipeline="a",instance="s1",code="requests_differ",severity="warning",remedy="Mend it."}'
        values: 1x30
      - series: 'freshet_problem{pipeline="a",instance="s2",code="requests_differ",severity="warning",remedy="Mend it."}'
        values: 1x30
    alert_rule_test:
      - { alertname: FreshetRequestsDiffer, eval_time: 9m }
      - { alertname: FreshetWarning, eval_time: 25m }
      - alertname: FreshetRequestsDiffer
        eval_time: 11m
        exp_alerts:
          - exp_labels: { pipeline: a, column: price, reason: range, remedy: Mend it., severity: warning }
            exp_annotations:
              summary: "a: requests differ from training in price: range"
              description: Mend it.
              runbook: docs/runbook.md#freshetrequestsdiffer

  - name: a leaking column, at once and only under its own alert
    interval: 1m
    input_series:
      - { series: 'freshet_problem{pipeline="a",instance="1",code="column_leaks",severity="warning"}', values: 1x20 }
      - { series: 'freshet_problem{pipeline="a",instance="2",code="column_leaks",severity="warning"}', values: 1x20 }
      - { series: 'freshet_problem{pipeline="b",instance="1",code="paused",severity="warning"}', values: 1x20 }
    alert_rule_test:
      - { alertname: FreshetWarning, eval_time: 20m }
      - alertname: FreshetColumnLeaks
        eval_time: 1m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: warning }
            exp_annotations:
              summary: "a: a new column gives the label away, and is not learned"
              runbook: docs/runbook.md#freshetcolumnleaks

  - name: a growing lag, counted once, and not a backlog that shrinks or a small one
    interval: 1m
    input_series:
      - { series: 'freshet_consumer_lag_records{pipeline="a",partition="0",instance="1"}', values: 0+2000x30 }
      - { series: 'freshet_consumer_lag_records{pipeline="a",partition="0",instance="2"}', values: 0+2000x30 }
      - { series: 'freshet_consumer_lag_records{pipeline="a",partition="1",instance="2"}', values: 0+1000x30 }
      - { series: 'freshet_consumer_lag_records{pipeline="b",partition="0"}', values: 900000-10000x30 }
      - { series: 'freshet_consumer_lag_records{pipeline="c",partition="0"}', values: 0+10x30 }
    alert_rule_test:
      - { alertname: FreshetLagGrowing, eval_time: 15m }
      - alertname: FreshetLagGrowing
        eval_time: 30m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: warning }
            exp_annotations:
              summary: "a: the lag is 90000 records, and growing"
              runbook: docs/runbook.md#freshetlaggrowing

  - name: records wait and nothing is learned, and not a replay or an idle topic
    interval: 1m
    input_series:
      - { series: 'freshet_consumer_lag_records{pipeline="a",partition="0"}', values: 500x30 }
      - { series: 'freshet_examples_total{pipeline="a"}', values: 0+100x10 1000x20 }
      - { series: 'freshet_replayed_examples_total{pipeline="a"}', values: 0x30 }
      - { series: 'freshet_consumer_lag_records{pipeline="b",partition="0"}', values: 500x30 }
      - { series: 'freshet_examples_total{pipeline="b"}', values: 1000x30 }
      - { series: 'freshet_replayed_examples_total{pipeline="b"}', values: 0+100x30 }
      - { series: 'freshet_consumer_lag_records{pipeline="c",partition="0"}', values: 0x30 }
      - { series: 'freshet_examples_total{pipeline="c"}', values: 1000x30 }
      - { series: 'freshet_replayed_examples_total{pipeline="c"}', values: 0x30 }
    alert_rule_test:
      - { alertname: FreshetNoProgress, eval_time: 15m }
      - alertname: FreshetNoProgress
        eval_time: 25m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: critical }
            exp_annotations:
              summary: "a: nothing is learned, while 500 records wait"
              runbook: docs/runbook.md#freshetnoprogress

  - name: outcomes that are behind or silent, and not examples within their window
    interval: 1m
    input_series:
      - { series: 'freshet_join_overdue_seconds{pipeline="a",partition="0"}', values: 0+60x30 }
      - { series: 'freshet_join_overdue_seconds{pipeline="a",partition="1"}', values: 5x30 }
      - { series: 'freshet_join_overdue_seconds{pipeline="b",partition="0"}', values: 5x30 }
      - { series: 'freshet_join_silent_seconds{pipeline="b",partition="0"}', values: 2x30 }
      - { series: 'freshet_consumer_lag_records{pipeline="b",partition="0"}', values: 500x30 }
      - { series: 'freshet_examples_total{pipeline="b"}', values: 0x30 }
      - { series: 'freshet_replayed_examples_total{pipeline="b"}', values: 0x30 }
      - { series: 'freshet_rows_in_flight{pipeline="b"}', values: 0x30 }
      - { series: 'freshet_join_overdue_seconds{pipeline="c",partition="0"}', values: 0x30 }
      - { series: 'freshet_join_silent_seconds{pipeline="c",partition="0"}', values: 0+60x30 }
    alert_rule_test:
      - { alertname: FreshetOutcomesStalled, eval_time: 10m }
      - { alertname: FreshetNoProgress, eval_time: 25m }
      - alertname: FreshetOutcomesStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: critical }
            exp_annotations:
              summary: "a: learning waits for outcomes, which are 20m 0s behind"
              runbook: docs/runbook.md#freshetoutcomesstalled
          - exp_labels: { pipeline: c, severity: critical }
            exp_annotations:
              summary: "c: learning waits for outcomes, which are 20m 0s behind"
              runbook: docs/runbook.md#freshetoutcomesstalled

  - name: nothing arrives, and not a stall or a slow topic
    interval: 1m
    input_series:
      - { series: 'freshet_consumer_lag_records{pipeline="a",partition="0"}', values: 0x40 }
      - { series: 'freshet_examples_total{pipeline="a"}', values: 1000x40 }
      - { series: 'freshet_replayed_examples_total{pipeline="a"}', values: 0x40 }
      - { series: 'freshet_consumer_lag_records{pipeline="b",partition="0"}', values: 500x40 }
      - { series: 'freshet_examples_total{pipeline="b"}', values: 1000x40 }
      - { series: 'freshet_replayed_examples_total{pipeline="b"}', values: 0x40 }
      - { series: 'freshet_consumer_lag_records{pipeline="c",partition="0"}', values: 0x40 }
      - { series: 'freshet_examples_total{pipeline="c"}', values: 0+1x40 }
      - { series: 'freshet_replayed_examples_total{pipeline="c"}', values: 0x40 }
    alert_rule_test:
      - { alertname: FreshetNoInput, eval_time: 20m }
      - alertname: FreshetNoInput
        eval_time: 40m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: warning }
            exp_annotations:
              summary: "a: no example is arriving"
              runbook: docs/runbook.md#freshetnoinput

  - name: a shard that learns and does not save, and not one that saves or is idle
    interval: 1m
    input_series:
      - { series: 'freshet_checkpoint_timestamp_seconds{pipeline="a",shard="0"}', values: 0+60x30 }
      - { series: 'freshet_shard_examples{pipeline="a",shard="0"}', values: 0+100x30 }
      - { series: 'freshet_checkpoint_timestamp_seconds{pipeline="a",shard="1"}', values: 60x30 }
      - { series: 'freshet_shard_examples{pipeline="a",shard="1"}', values: 0+100x30 }
      - { series: 'freshet_checkpoint_timestamp_seconds{pipeline="b",shard="0"}', values: 60x30 }
      - { series: 'freshet_shard_examples{pipeline="b",shard="0"}', values: 100x30 }
    alert_rule_test:
      - { alertname: FreshetCheckpointStale, eval_time: 14m }
      - alertname: FreshetCheckpointStale
        eval_time: 21m
        exp_alerts:
          - exp_labels: { pipeline: a, shard: "1", severity: critical }
            exp_annotations:
              summary: "a: the newest checkpoint of shard 1 is 20m 0s old"
              runbook: docs/runbook.md#freshetcheckpointstale

  - name: a failed checkpoint, for ten minutes
    interval: 1m
    input_series:
      - { series: 'freshet_checkpoint_failures_total{pipeline="a",shard="0"}', values: 0x5 1x20 }
    alert_rule_test:
      - { alertname: FreshetCheckpointFailing, eval_time: 5m }
      - { alertname: FreshetCheckpointFailing, eval_time: 20m }
      - alertname: FreshetCheckpointFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: { pipeline: a, shard: "0", severity: warning }
            exp_annotations:
              summary: "a: shard 0 could not write a checkpoint"
              runbook: docs/runbook.md#freshetcheckpointfailing

  - name: a lost shard, and not a restart or shards that have learned nothing
    interval: 1m
    input_series:
      - { series: 'freshet_serving_shard_up{pipeline="a",shard="0"}', values: 1x16 }
      - { series: 'freshet_serving_shard_up{pipeline="a",shard="1"}', values: 1x5 0x10 }
      - { series: 'freshet_shard_examples{pipeline="a",shard="0"}', values: 100x16 }
      - { series: 'freshet_shard_up{pipeline="b",shard="0"}', values: 1x8 0 0 1x5 }
      - { series: 'freshet_serving_shard_up{pipeline="c",shard="0"}', values: 0x16 }
      - { series: 'freshet_shard_examples{pipeline="c",shard="0"}', values: 0x16 }
      - { series: 'freshet_shard_up{pipeline="d",shard="2",instance="one"}', values: 1x5 0x10 }
      - { series: 'freshet_shard_up{pipeline="d",shard="2",instance="two"}', values: 1x16 }
    alert_rule_test:
      - { alertname: FreshetShardDown, eval_time: 7m }
      - alertname: FreshetShardDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { pipeline: a, shard: "1", severity: critical }
            exp_annotations:
              summary: "a: shard 1 cannot be used"
              runbook: docs/runbook.md#freshetsharddown
          - exp_labels: { pipeline: d, shard: "2", severity: critical }
            exp_annotations:
              summary: "d: shard 2 cannot be used"
              runbook: docs/runbook.md#freshetsharddown

  - name: problems that last, with their remedies
    interval: 1m
    input_series:
      - series: 'freshet_problem{pipeline="a",instance="one",code="records_rejected",severity="error",remedy="Mend it."}'
        values: 1x20
      - series: 'freshet_problem{pipeline="a",instance="two",code="starting",severity="error",remedy="Wait."}'
        values: 1x20
      - series: 'freshet_problem{pipeline="b",instance="three",code="rebuilding",severity="warning",remedy="Let it."}'
        values: 1x20
      - series: 'freshet_problem{pipeline="b",instance="three",code="paused",severity="warning",remedy="Resume."}'
        values: 1x20
    alert_rule_test:
      - { alertname: FreshetError, eval_time: 1m }
      - alertname: FreshetError
        eval_time: 3m
        exp_alerts:
          - exp_labels: { pipeline: a, instance: one, code: records_rejected, severity: critical, remedy: Mend it. }
            exp_annotations:
              summary: "a: one is not ready: records_rejected"
              description: Mend it.
              runbook: docs/runbook.md#fresheterror
      - { alertname: FreshetWarning, eval_time: 10m }
      - alertname: FreshetWarning
        eval_time: 16m
        exp_alerts:
          - exp_labels: { pipeline: b, instance: three, code: rebuilding, severity: warning, remedy: Let it. }
            exp_annotations:
              summary: "b: three needs attention: rebuilding"
              description: Let it.
              runbook: docs/runbook.md#freshetwarning

  - name: a trainer that waits
    interval: 1m
    input_series:
      - { series: 'freshet_ready{pipeline="a",instance="one"}', values: 1x5 0x10 }
      - { series: 'freshet_ready{pipeline="a",instance="two"}', values: 1x16 }
    alert_rule_test:
      - { alertname: FreshetTrainerNotReady, eval_time: 8m }
      - alertname: FreshetTrainerNotReady
        eval_time: 12m
        exp_alerts:
          - exp_labels: { pipeline: a, instance: one, severity: critical }
            exp_annotations:
              summary: "a: one has not been ready for 5 minutes"
              runbook: docs/runbook.md#freshettrainernotready

  - name: a process that does not answer, and not another job’s
    interval: 1m
    input_series:
      - { series: 'up{job="freshet",instance="one"}', values: 1x5 0x10 }
      - { series: 'up{job="node",instance="two"}', values: 0x16 }
    alert_rule_test:
      - { alertname: FreshetProcessDown, eval_time: 8m }
      - alertname: FreshetProcessDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: { job: freshet, instance: one, severity: warning }
            exp_annotations:
              summary: "one does not answer Prometheus"
              runbook: docs/runbook.md#freshetprocessdown

  - name: crash loops, whether or not a scrape finds the process, and not a restart or a replaced pod
    interval: 1m
    input_series:
      - series: 'process_start_time_seconds{job="freshet",instance="quick"}'
        values: 0x2 180x2 360x2 540x2 720x2 900x2 1080x2 1260x2 1440x2 1620x2
      - { series: 'up{job="freshet",instance="quick"}', values: 1x30 }
      - series: 'up{job="freshet",instance="glimpsed"}'
        values: 0x3 1 0x3 1 0x3 1 0x3 1 0x3 1 0x3 1
      - { series: 'up{job="freshet",instance="never"}', values: 0x30 }
      - { series: 'process_start_time_seconds{job="freshet",instance="once"}', values: 0x5 420x24 }
      - { series: 'up{job="freshet",instance="once"}', values: 1x5 0 1x23 }
      - { series: 'up{job="freshet",instance="replaced"}', values: 0x2 stale }
      - { series: 'up{job="freshet",instance="slow"}', values: 0x2 1x27 }
      - { series: 'up{job="node",instance="other"}', values: 0x30 }
    alert_rule_test:
      - { alertname: FreshetCrashLooping, eval_time: 8m }
      - alertname: FreshetCrashLooping
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: quick, severity: critical }
            exp_annotations:
              summary: "quick keeps exiting, or does not come back"
              runbook: docs/runbook.md#freshetcrashlooping
          - exp_labels: { instance: glimpsed, severity: critical }
            exp_annotations:
              summary: "glimpsed keeps exiting, or does not come back"
              runbook: docs/runbook.md#freshetcrashlooping
          - exp_labels: { instance: never, severity: critical }
            exp_annotations:
              summary: "never keeps exiting, or does not come back"
              runbook: docs/runbook.md#freshetcrashlooping

  - name: a shard that is lost again and again, and not one that restarted once
    interval: 1m
    input_series:
      - { series: 'freshet_shard_up{pipeline="a",shard="0"}', values: 1x3 0 1x3 0 1x3 0 1x5 }
      - { series: 'freshet_shard_up{pipeline="a",shard="1"}', values: 1x3 0 1x15 }
    alert_rule_test:
      - { alertname: FreshetShardFlapping, eval_time: 12m }
      - alertname: FreshetShardFlapping
        eval_time: 16m
        exp_alerts:
          - exp_labels: { pipeline: a, shard: "0", severity: critical }
            exp_annotations:
              summary: "a: shard 0 was lost 3 times in half an hour"
              runbook: docs/runbook.md#freshetshardflapping

  - name: a trainer that shows up now and then, each time as another pod
    interval: 1m
    input_series:
      - { series: 'freshet_ready{pipeline="a",instance="one"}', values: 1 stale }
      - { series: 'freshet_ready{pipeline="a",instance="two"}', values: _x4 0 stale }
      - { series: 'freshet_ready{pipeline="a",instance="three"}', values: _x8 0 stale }
    alert_rule_test:
      - alertname: FreshetNoTrainer
        eval_time: 11m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: critical }
            exp_annotations:
              summary: "a: no trainer is running"
              runbook: docs/runbook.md#freshetnotrainer

  - name: the last trainer has gone, and not one that was replaced
    interval: 1m
    input_series:
      - { series: 'freshet_ready{pipeline="a",instance="one"}', values: 1x5 stale }
      - { series: 'freshet_ready{pipeline="b",instance="old"}', values: 1x5 stale }
      - { series: 'freshet_ready{pipeline="b",instance="new"}', values: _x7 1x15 }
    alert_rule_test:
      - { alertname: FreshetNoTrainer, eval_time: 8m }
      - alertname: FreshetNoTrainer
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: critical }
            exp_annotations:
              summary: "a: no trainer is running"
              runbook: docs/runbook.md#freshetnotrainer

  - name: the server’s failures, and not its callers’ mistakes
    interval: 1m
    input_series:
      - { series: 'freshet_serving_requests_total{pipeline="a",outcome="ok"}', values: 0+900x15 }
      - { series: 'freshet_serving_requests_total{pipeline="a",outcome="overloaded"}', values: 0+60x15 }
      - { series: 'freshet_serving_requests_total{pipeline="a",outcome="degraded"}', values: 0+40x15 }
      - { series: 'freshet_serving_requests_total{pipeline="b",outcome="ok"}', values: 0+500x15 }
      - { series: 'freshet_serving_requests_total{pipeline="b",outcome="invalid"}', values: 0+500x15 }
      - { series: 'freshet_serving_requests_total{pipeline="b",outcome="error"}', values: 0x15 }
    alert_rule_test:
      - { alertname: FreshetPredictionsFailing, eval_time: 3m }
      - alertname: FreshetPredictionsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: critical }
            exp_annotations:
              summary: "a: 10% of the requests fail or are degraded"
              runbook: docs/runbook.md#freshetpredictionsfailing

  - name: a file that is no longer published
    interval: 1m
    input_series:
      - { series: 'freshet_serving_model_age_seconds{pipeline="a",instance="one"}', values: 0+60x70 }
      - { series: 'freshet_serving_model_age_seconds{pipeline="b",instance="two"}', values: 30x70 }
    alert_rule_test:
      - { alertname: FreshetServedModelStale, eval_time: 60m }
      - alertname: FreshetServedModelStale
        eval_time: 70m
        exp_alerts:
          - exp_labels: { pipeline: a, instance: one, severity: warning }
            exp_annotations:
              summary: "a: the model file of one is 1h 10m 0s old"
              runbook: docs/runbook.md#freshetservedmodelstale

  - name: a hold by one trainer and a drift, and neither once they are over
    interval: 1m
    input_series:
      - { series: 'freshet_guard_holding{pipeline="a",instance="1"}', values: 0x5 1x10 0x20 }
      - { series: 'freshet_guard_holding{pipeline="a",instance="2"}', values: 0x37 }
      - { series: 'freshet_drifts_total{pipeline="a"}', values: 0x5 1x30 }
      - { series: 'freshet_drifts_total{pipeline="b"}', values: 3x5 0x30 }
    alert_rule_test:
      - alertname: FreshetServingHeld
        eval_time: 10m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: critical }
            exp_annotations:
              summary: "a: serving holds on the last good snapshot"
              runbook: docs/runbook.md#freshetservingheld
      - { alertname: FreshetServingHeld, eval_time: 20m }
      - alertname: FreshetLossDrifted
        eval_time: 10m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: warning }
            exp_annotations:
              summary: "a: the loss has drifted"
              runbook: docs/runbook.md#freshetlossdrifted
      - { alertname: FreshetLossDrifted, eval_time: 30m }

  - name: a broken bound without a hold, then lasting failures, and not a hold or one failure
    interval: 1m
    input_series:
      - { series: 'freshet_guard_breached{pipeline="a"}', values: 1x35 0x60 }
      - { series: 'freshet_guard_holding{pipeline="a"}', values: 0x96 }
      - { series: 'freshet_guard_failures_total{pipeline="a"}', values: 0x50 1+1x45 }
      - { series: 'freshet_guard_breached{pipeline="b"}', values: 1x96 }
      - { series: 'freshet_guard_holding{pipeline="b"}', values: 1x96 }
      - { series: 'freshet_guard_failures_total{pipeline="b"}', values: 0x5 1x90 }
    alert_rule_test:
      - alertname: FreshetGuardUnprotected
        eval_time: 33m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: warning }
            exp_annotations:
              summary: "a: the guard has no fresh snapshot to hold on"
              runbook: docs/runbook.md#freshetguardunprotected
      - { alertname: FreshetGuardUnprotected, eval_time: 45m }
      - alertname: FreshetGuardUnprotected
        eval_time: 90m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: warning }
            exp_annotations:
              summary: "a: the guard has no fresh snapshot to hold on"
              runbook: docs/runbook.md#freshetguardunprotected

  - name: a long pause, which is no fault of the flow
    interval: 1m
    input_series:
      - { series: 'freshet_paused{pipeline="a"}', values: 1x70 }
      - { series: 'freshet_consumer_lag_records{pipeline="a",topic="t",partition="0"}', values: 20000+1000x70 }
      - { series: 'freshet_examples_total{pipeline="a"}', values: 5x70 }
      - { series: 'freshet_replayed_examples_total{pipeline="a"}', values: 0x70 }
    alert_rule_test:
      - { alertname: FreshetLearningPaused, eval_time: 50m }
      - alertname: FreshetLearningPaused
        eval_time: 65m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: warning }
            exp_annotations:
              summary: "a: learning has been paused for an hour"
              runbook: docs/runbook.md#freshetlearningpaused
      - { alertname: FreshetNoProgress, eval_time: 65m }
      - { alertname: FreshetLagGrowing, eval_time: 65m }

  - name: a column that leaks, until it is declared
    interval: 1m
    input_series:
      - { series: 'freshet_problem{pipeline="a",code="column_leaks"}', values: 0x4 1x9 0x10 }
    alert_rule_test:
      - { alertname: FreshetColumnLeaks, eval_time: 3m }
      - alertname: FreshetColumnLeaks
        eval_time: 10m
        exp_alerts:
          - exp_labels: { pipeline: a, severity: warning }
            exp_annotations:
              summary: "a: a new column gives the label away, and is not learned"
              runbook: docs/runbook.md#freshetcolumnleaks
      - { alertname: FreshetColumnLeaks, eval_time: 20m }
