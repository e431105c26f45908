# yaml-language-server: $schema=pipeline.schema.json
# Simulated clicks on embedded shards: no broker needed. `npm start` runs this.
name: quickstart
source:
  simulate: { rate: 20000 }
input:
  label: click
  crosses: [[f1, f2], [f3, f4]]
training: { workers: 2 }
shards: 2
evaluation: { windowExamples: 50000 }
