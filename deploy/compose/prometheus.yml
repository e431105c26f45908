global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: freshet
    # A service's name has an address for each of its replicas.
    dns_sd_configs:
      - { names: [trainer, server], type: A, port: 9464, refresh_interval: 10s }
