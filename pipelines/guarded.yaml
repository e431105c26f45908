# yaml-language-server: $schema=pipeline.schema.json
# Simulated clicks whose effects change every 20 seconds, under a guard. Watch it hold and release on the status page.
name: guarded
source:
  simulate: { rate: 20000, driftEvery: 400000 }
input: { label: click }
guard:
  maxLossRise: 0.1
  maxCalibration: 1.5
  maxRateChange: 2
  # These two are short, for show.
  snapshotEvery: 5s
  acceptAfter: 10s
state: { dir: state/guarded, alignEvery: 1m }
publish: { file: state/guarded.model, every: 10s }
