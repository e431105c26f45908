# docs/runbook.md has an entry for each alert. Every trainer reports the cluster's and the shards' figures, hence "max".
groups:
  - name: freshet-health
    rules:
      # The codes that are left out pass by themselves, or have an alert of their own below.
      - alert: FreshetError
        expr: freshet_problem{severity="error", code!~"starting|stopping|learning_interrupted|shard_unavailable"}
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $labels.instance }} is not ready: {{ $labels.code }}"
          description: "{{ $labels.remedy }}"
          runbook: docs/runbook.md#fresheterror
      - alert: FreshetWarning
        expr: freshet_problem{severity="warning", code!~"paused|backfilling|guard_holding|settling|column_leaks|requests_differ|no_model|shard_unavailable"}
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $labels.instance }} needs attention: {{ $labels.code }}"
          description: "{{ $labels.remedy }}"
          runbook: docs/runbook.md#freshetwarning

  - name: freshet-quality
    rules:
      - record: model:freshet_rolling_auc:max
        expr: max by (pipeline, model) (freshet_rolling_auc{scope="cluster", role!="challenger"})
      - alert: FreshetAucDropped
        expr: quantile_over_time(0.5, model:freshet_rolling_auc:max[1d]) - model:freshet_rolling_auc:max > 0.02
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.pipeline }}: the AUC is {{ $value | printf "%.3f" }} below its median of the last day'
          runbook: docs/runbook.md#freshetaucdropped
      - alert: FreshetMiscalibrated
        expr: |
          max by (pipeline, model) (freshet_rolling_calibration_ratio{scope="cluster", role!="challenger"}) > 1.1
          or max by (pipeline, model) (freshet_rolling_calibration_ratio{scope="cluster", role!="challenger"}) < 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.pipeline }}: the predicted rate is {{ $value | printf "%.2f" }} times the observed one'
          runbook: docs/runbook.md#freshetmiscalibrated
      - alert: FreshetRejectingRecords
        expr: |
          sum by (pipeline) (rate(freshet_rejected_records_total[5m]))
          / (sum by (pipeline) (rate(freshet_rejected_records_total[5m])) + sum by (pipeline) (rate(freshet_examples_total[5m])))
          > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $value | humanizePercentage }} of the records are rejected"
          runbook: docs/runbook.md#freshetrejectingrecords
      - record: column:freshet_column_missing_ratio:max
        expr: max by (pipeline, column) (freshet_column_missing_ratio)
      - alert: FreshetColumnMissing
        expr: column:freshet_column_missing_ratio:max - quantile_over_time(0.5, column:freshet_column_missing_ratio:max[1d]) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $labels.column }} is missing from {{ $value | humanizePercentage }} more of the rows than usual"
          runbook: docs/runbook.md#freshetcolumnmissing
      - alert: FreshetColumnLeaks
        expr: max by (pipeline) (freshet_problem{code="column_leaks"}) == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }}: a new column gives the label away, and is not learned"
          runbook: docs/runbook.md#freshetcolumnleaks
      # Each server judges its own requests. The remedy is that of the server's problem.
      - alert: FreshetRequestsDiffer
        expr: |
          max by (pipeline, column, reason, remedy) (
            freshet_request_column_differs
            * on (pipeline, instance) group_left (remedy) freshet_problem{code="requests_differ"}
          )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }}: requests differ from training in {{ $labels.column }}: {{ $labels.reason }}"
          description: "{{ $labels.remedy }}"
          runbook: docs/runbook.md#freshetrequestsdiffer

  - name: freshet-guard
    rules:
      - alert: FreshetServingHeld
        expr: max by (pipeline) (freshet_guard_holding) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }}: serving holds on the last good snapshot"
          runbook: docs/runbook.md#freshetservingheld
      - alert: FreshetGuardUnprotected
        expr: |
          max by (pipeline) (
            (freshet_guard_breached == 1 unless freshet_guard_holding == 1)
            or increase(freshet_guard_failures_total[10m]) > 0
          )
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }}: the guard has no fresh snapshot to hold on"
          runbook: docs/runbook.md#freshetguardunprotected
      - alert: FreshetLossDrifted
        expr: max by (pipeline) (increase(freshet_drifts_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }}: the loss has drifted"
          runbook: docs/runbook.md#freshetlossdrifted
      - alert: FreshetLearningPaused
        expr: max by (pipeline) (freshet_paused) == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }}: learning has been paused for an hour"
          runbook: docs/runbook.md#freshetlearningpaused

  - name: freshet-flow
    rules:
      # In a rebalance, two trainers may report one partition.
      - record: pipeline:freshet_consumer_lag_records:sum
        expr: sum by (pipeline) (max by (pipeline, topic, partition) (freshet_consumer_lag_records))
      - record: pipeline:freshet_progress:rate5m
        expr: sum by (pipeline) (rate(freshet_examples_total[5m]) + rate(freshet_replayed_examples_total[5m]))
      - alert: FreshetLagGrowing
        expr: |
          pipeline:freshet_consumer_lag_records:sum > 10000
          and deriv(pipeline:freshet_consumer_lag_records:sum[10m]) > 0
          unless on (pipeline) freshet_paused == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.pipeline }}: the lag is {{ $value | printf "%.0f" }} records, and growing'
          runbook: docs/runbook.md#freshetlaggrowing
      # Examples that wait for outcomes, and for nothing else, are the next alert's.
      - alert: FreshetNoProgress
        expr: |
          pipeline:freshet_consumer_lag_records:sum > 0 and pipeline:freshet_progress:rate5m == 0
          unless (count by (pipeline) (freshet_join_silent_seconds) and sum by (pipeline) (freshet_rows_in_flight) == 0)
          unless on (pipeline) freshet_paused == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.pipeline }}: nothing is learned, while {{ $value | printf "%.0f" }} records wait'
          runbook: docs/runbook.md#freshetnoprogress
      - alert: FreshetOutcomesStalled
        expr: |
          max by (pipeline) (freshet_join_overdue_seconds) > 300
          or max by (pipeline) (freshet_join_silent_seconds) > 600
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }}: learning waits for outcomes, which are {{ $value | humanizeDuration }} behind"
          runbook: docs/runbook.md#freshetoutcomesstalled
      - alert: FreshetNoInput
        expr: |
          pipeline:freshet_progress:rate5m == 0 unless pipeline:freshet_consumer_lag_records:sum > 0
          unless on (pipeline) freshet_paused == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }}: no example is arriving"
          runbook: docs/runbook.md#freshetnoinput

  - name: freshet-state
    rules:
      # A shard that learns nothing has nothing to save.
      - alert: FreshetCheckpointStale
        expr: |
          time() - max by (pipeline, shard) (freshet_checkpoint_timestamp_seconds) > 600
          and max by (pipeline, shard) (changes(freshet_shard_examples[5m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }}: the newest checkpoint of shard {{ $labels.shard }} is {{ $value | humanizeDuration }} old"
          runbook: docs/runbook.md#freshetcheckpointstale
      - alert: FreshetCheckpointFailing
        expr: max by (pipeline, shard) (increase(freshet_checkpoint_failures_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }}: shard {{ $labels.shard }} could not write a checkpoint"
          runbook: docs/runbook.md#freshetcheckpointfailing

  - name: freshet-processes
    rules:
      # To predictions, shards that have learned nothing yet are missing too.
      - alert: FreshetShardDown
        expr: |
          min by (pipeline, shard) (freshet_shard_up) == 0
          or (min by (pipeline, shard) (freshet_serving_shard_up) == 0 unless on (pipeline) max by (pipeline) (freshet_shard_examples) == 0)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }}: shard {{ $labels.shard }} cannot be used"
          runbook: docs/runbook.md#freshetsharddown
      - alert: FreshetTrainerNotReady
        expr: freshet_ready == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $labels.instance }} has not been ready for 5 minutes"
          runbook: docs/runbook.md#freshettrainernotready
      - alert: FreshetProcessDown
        expr: up{job="freshet"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus"
          runbook: docs/runbook.md#freshetprocessdown
      # Each restart resets the "for" of the alerts above, so the three below look back over a window.
      # A process that ends before it is scraped shows no start time, and is known only by "up".
      - alert: FreshetCrashLooping
        expr: |
          max by (instance) (
            changes(process_start_time_seconds{job="freshet"}[30m]) >= 3
            or (avg_over_time(up{job="freshet"}[30m]) < 0.5 and up{job="freshet"})
          )
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} keeps exiting, or does not come back"
          runbook: docs/runbook.md#freshetcrashlooping
      - alert: FreshetShardFlapping
        expr: max by (pipeline, shard) (resets(freshet_shard_up[30m])) >= 3
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }}: shard {{ $labels.shard }} was lost {{ $value }} times in half an hour"
          runbook: docs/runbook.md#freshetshardflapping
      # Discovery forgets a container that has gone, so "up" cannot show this.
      - record: pipeline:freshet_trainers:present
        expr: group by (pipeline) (freshet_ready) or 0 * group by (pipeline) (last_over_time(freshet_ready[1d]))
      - alert: FreshetNoTrainer
        expr: avg_over_time(pipeline:freshet_trainers:present[10m]) < 0.5
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }}: no trainer is running"
          runbook: docs/runbook.md#freshetnotrainer

  - name: freshet-serving
    rules:
      - alert: FreshetPredictionsFailing
        expr: |
          sum by (pipeline) (rate(freshet_serving_requests_total{outcome=~"overloaded|unavailable|deadline|degraded|error"}[5m]))
          / sum by (pipeline) (rate(freshet_serving_requests_total[5m])) > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $value | humanizePercentage }} of the requests fail or are degraded"
          runbook: docs/runbook.md#freshetpredictionsfailing
      - alert: FreshetServedModelStale
        expr: freshet_serving_model_age_seconds > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }}: the model file of {{ $labels.instance }} is {{ $value | humanizeDuration }} old"
          runbook: docs/runbook.md#freshetservedmodelstale
