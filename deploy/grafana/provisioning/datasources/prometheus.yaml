apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    isDefault: true
    # Rates are taken over four times this, so it must be no shorter than the scrape interval.
    jsonData: { timeInterval: 15s }
