# For a Prometheus in the cluster. Put ../alerts.yml beside its configuration.
global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: freshet
    # These names have an address for each pod, so Prometheus needs no rights in the cluster.
    dns_sd_configs:
      - names: [freshet-trainer.freshet.svc.cluster.local, freshet-server.freshet.svc.cluster.local]
        type: A
        port: 9464
