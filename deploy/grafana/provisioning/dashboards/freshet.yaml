apiVersion: 1
providers:
  - name: freshet
    type: file
    options: { path: /etc/grafana/dashboards }
