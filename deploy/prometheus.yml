# Scrapes one trainer on its default address: prometheus --config.file=deploy/prometheus.yml
global:
  scrape_interval: 5s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: freshet
    static_configs:
      - targets: [127.0.0.1:9464]
