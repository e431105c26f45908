# yaml-language-server: $schema=pipeline.schema.json
# Scores card payments by the history of their card and merchant. docs/fraud.md builds this file step by step.
#   node pipelines/fraud-simulator.mjs > pipelines/payments.jsonl
#   freshet train --pipeline pipelines/fraud.yaml --out fraud.model
name: fraud
source: { files: [payments.jsonl] }
input:
  label: fraud
  filter: type == "payment"
  ignore: [type, card, lastCountry]
history:
  time: ts
  features:
    uses: { by: card, op: count, window: 1h }
    gap: { by: card, op: sinceLast }
    usual: { by: card, op: mean, of: amount, window: 14d, delay: 2h }
    lastCountry: { by: card, op: last, of: country, delay: 2h }
    # Fraud is reported a day after the payment, so newer labels must not count.
    merchantFraud: { by: merchant, op: labelRate, window: 2d, delay: 1d }
  derive:
    unusual: amount / usual
    moved: country != lastCountry
tests:
  - record: { ts: 2024-01-01T08:00:00Z, type: payment, card: a, merchant: m, country: DE, amount: 20, fraud: 0 }
    expect: { uses: 0, usual: null }
  - record: { ts: 2024-01-01T12:00:00Z, type: payment, card: a, merchant: m, country: FR, amount: 60, fraud: 1 }
    expect: { uses: 0, gap: 14400, unusual: 3, moved: true }
  - record: { ts: 2024-01-01T12:01:00Z, type: payment, card: a, merchant: m, country: FR, amount: 80, fraud: 1 }
    expect: { uses: 1, gap: 60, unusual: 4, merchantFraud: null }
